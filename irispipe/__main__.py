from irispipe.cli.main import main

main(prog_name="irispipe")
