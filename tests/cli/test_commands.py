import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from irispipe.cli.main import main
from irispipe.registry import NODES, registered
from irispipe.report.units import format_us
from tests.kit import kit, write_deployment

LOAD = {
    "source": {"type": "load.source", "count": 20},
    "sink": {"type": "load.sink", "input": "source"},
}


def irispipe(*arguments):
    return CliRunner().invoke(main, arguments)


def test_run_takes_changes_and_reports_on_stderr():
    changes = ("--set", "source.count=7", "--set", "sink.input.when_full=drop-newest")
    result = irispipe("run", write_deployment(LOAD), *changes)
    assert (result.exit_code, result.stdout) == (0, "")
    (folder,) = Path("runs").iterdir()
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["edges"][0]["sent"], summary["edges"][0]["when_full"]) == (7, "drop-newest")
    assert summary["nodes"]["sink"]["pid"] != os.getpid()
    assert all(text in result.stderr for text in ("source → sink", "under saturation", str(folder)))


def test_a_failed_run_exits_with_1_and_names_the_node():
    bad = {"type": kit("Logged"), "input": "source", "fault": "raise"}
    result = irispipe("run", write_deployment({"source": {"type": kit("Clock")}, "bad": bad}))
    assert result.exit_code == 1
    assert "Failed: node 'bad' raised ValueError: no good" in result.stderr
    assert "driver.py" not in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--set", "suorce.count=1"), "Did you mean 'source'?"),
        (("--set", "source.cuont=1"), "Error: nodes.source.cuont: unknown key"),
        (("--set", "count"), "NODE.KEY=VALUE"),
        (("--duration", "10"), "a number and a unit"),
        (("--host", "lab"), "no host 'lab'"),
        (("--out", "graph.toml"), "can't use graph.toml for results"),
    ],
)
def test_a_bad_option_exits_with_2(options, message):
    result = irispipe("run", write_deployment(LOAD), *options)
    assert result.exit_code == 2
    assert message in result.stderr


def test_check_draws_the_graph_with_its_feedback():
    source = {"type": kit("Steered"), "input": {"from": "judge", "delay": "2ms"}}
    judge = {"type": kit("Judge"), "input": "source", "process": "[bold]"}
    result = irispipe("check", write_deployment({"source": source, "judge": judge}))
    assert result.exit_code == 0
    for text in ("Tick, block at 64 ► judge", "[bold]", "feedback after 2 ms ► source (see above)"):
        assert text in result.stdout


def test_nodes_lists_every_type_and_describes_one():
    listing = irispipe("nodes").stdout
    assert all(name in listing for name in registered(NODES))
    assert "can't import" not in listing
    assert "Time per packet" in irispipe("nodes", "load.delay").stdout
    assert irispipe("nodes", "load.dealy").exit_code == 2


def test_keys_keeps_the_secret_private_and_never_overwrites():
    assert irispipe("keys", "rig", "lab").exit_code == 0
    secret = Path("keys/rig.key_secret")
    before = secret.read_bytes()
    assert secret.stat().st_mode & 0o077 == 0
    assert irispipe("keys", "rig").exit_code == 2
    assert secret.read_bytes() == before


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "irispipe", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "numba", "trio", "pydantic", "zmq"}


def test_no_commands_summary_is_cut_off():
    assert "..." not in irispipe("--help").stdout.partition("Commands:")[2]


def test_ctrl_c_during_the_first_imports_ends_quietly():
    Path("click.py").write_text("raise KeyboardInterrupt")
    command = [sys.executable, "-c", "from irispipe.cli.program import main; main()"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (130, "")


def test_a_terminal_gets_a_progress_bar():
    source = {"type": "load.source", "count": 12_000, "rate_hz": 100}
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "irispipe", "run", write_deployment(LOAD | {"source": source})]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as run:
        os.close(terminal)  # Reading now fails if the run ends too soon.
        shown = b""
        while not re.search(rb"\d%.* packets", shown):
            shown += os.read(reader, 4096)
        run.send_signal(signal.SIGINT)
        while b"Results are in" not in shown:
            shown += os.read(reader, 4096)
    os.close(reader)
    assert run.returncode == 130


@pytest.mark.parametrize(
    ("us", "text"),
    [(None, "-"), (12.34, "12.3 µs"), (999.6, "1 ms"), (45_600, "45.6 ms"), (4e9, "4,000 s")],
)
def test_times_are_shown_with_three_digits(us, text):
    assert format_us(us) == text
