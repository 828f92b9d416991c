"""What a run shows while it runs: a table in the terminal, and a page on loopback."""
