"""A run replaces only what irispipe wrote, only when told to, and never an input."""

import os
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

from irispipe import Graph, InputError, RunFailed, write_report
from irispipe.builtin.mcap.format import PACKETS
from irispipe.builtin.mcap.reader import RecordingReader
from irispipe.cli import ResultFolder
from irispipe.edges.keys import create_keys
from irispipe_nodes.iris.firings import Labels
from irispipe_nodes.picture import Picture
from tests.files.disk import (
    SOURCE,
    always_refused,
    deploy,
    irispipe,
    refused,
    rows,
    snapshot,
    writer,
)
from tests.kit import (
    Command,
    Flaky,
    is_gone,
    kit,
    logged,
    wait_until,
    write_deployment,
)

RUN = "run graph.toml --clock virtual --out out"
FIXTURES = Path(__file__).parents[1] / "fixtures" / "result-folders-0.1.0"
NOT_OURS = "not a file as irispipe wrote it"
EVENTS = "".join(f"{n / 1000:.6f} {n % 20} {n % 17} {n % 2}\n" for n in range(60))


def put(path, text="mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def pictures(**camera):
    put("events.txt", EVENTS)
    nodes = {
        "camera": {"type": "dvs.file", "path": "events.txt"} | camera,
        "binner": {"type": "dvs.binner", "input": "camera", "window": "25ms"},
        "pictures": {"type": "sink.png", "input": "binner"},
    }
    return write_deployment(nodes)


def test_ivm_keeps_a_recording_that_lies_where_its_pictures_would():
    put("events/left/events.txt", EVENTS)
    always_refused("ivm events/left/events.txt --out .", "is an input")


@pytest.mark.parametrize(
    "path", ["in.csv", "./in.csv", "new/../in.csv", "here/in.csv", "soft.csv", "hard.csv"]
)
def test_a_sink_never_writes_its_input_by_any_name(path):
    put("in.csv", EVENTS)
    Path("here").symlink_to(".")
    Path("soft.csv").symlink_to("in.csv")
    Path("hard.csv").hardlink_to("in.csv")
    deploy(source={"type": "dvs.file", "path": "in.csv"}, rows=rows(path=path))
    always_refused("run graph.toml --out .", "is an input")


@pytest.mark.parametrize("path", ["graph.toml", "own.py"])
def test_the_deployment_and_its_code_are_inputs(path):
    put("own.py", "from irispipe_nodes.sinks.csv_file import CsvSink\nclass Own(CsvSink): pass")
    deploy(rows=rows(type="own.py:Own", path=path))
    always_refused("run graph.toml --out .", "is an input")


@pytest.mark.parametrize("tape", ["out/source.mcap", "link.mcap"])
def test_a_replay_never_records_over_its_tape_but_may_write_beside_it(tape):
    deploy()
    irispipe(f"{RUN} --record source")
    Path("link.mcap").symlink_to("out/source.mcap")
    recorded = Path(tape).read_bytes()
    deploy(source={"type": "mcap.replay", "path": tape}, rows=rows())
    always_refused(f"{RUN} --record source", "is an input")
    irispipe(f"{RUN} --overwrite")
    assert Path(tape).read_bytes() == recorded


def test_nothing_in_an_input_folder_is_replaced_but_a_run_folder_may_lie_in_one():
    pictures(path=".")
    irispipe(RUN)
    irispipe(f"{RUN} --overwrite")
    put("out/events.txt", EVENTS)
    pictures(path="out")
    always_refused(RUN, "is an input")


@pytest.mark.parametrize(
    "name",
    [
        *("summary.json", "timeline.json", "trace.json", "report.html", "report-data/edges.csv"),
        *("rows.csv", "rows.partial.csv", "rows.csv/inner", "notes.txt", "notes.partial.txt"),
    ],
)
def test_a_users_file_is_never_replaced(name):
    deploy(rows=rows(), notes=writer())
    put(f"out/{name}")
    always_refused(f"{RUN} --trace --report", NOT_OURS)


def test_a_users_files_that_are_not_in_the_way_stay():
    deploy()
    names = ("trace.json", "report.html", "report-data/edges.csv", "summary.partial.json")
    for name in names:
        put(f"out/{name}")
    irispipe(RUN)
    assert "--overwrite" in refused(RUN)
    irispipe(f"{RUN} --overwrite")
    assert [Path("out", name).read_text() for name in names] == ["mine"] * 4
    always_refused("report out", NOT_OURS)


@pytest.mark.parametrize("name", ["pictures/notes.txt", "pictures/000000.png", "summary.json"])
def test_a_file_added_to_a_result_or_changed_is_the_users(name):
    pictures()
    irispipe(RUN)
    put(f"out/{name}")
    always_refused(RUN, NOT_OURS)


def test_equal_results_have_equal_ledgers():
    deploy()
    irispipe(RUN)
    irispipe("run graph.toml --clock virtual --out other")
    irispipe("run graph.toml --out other --overwrite")
    first, second = (
        [it.name for it in Path(out, ".irispipe").iterdir()] for out in ("out", "other")
    )
    assert first == second


def test_a_link_is_never_written_through():
    deploy()
    Path("out").mkdir()
    Path("out/rows.partial.csv").symlink_to("../elsewhere.csv")
    always_refused(RUN, NOT_OURS)


def test_a_copied_folder_is_overwritten_and_keeps_no_stale_record():
    deploy()
    irispipe(f"{RUN} --trace --report")
    shutil.copytree("out", "copy", copy_function=shutil.copyfile)
    irispipe("run graph.toml --clock virtual --out copy --overwrite --set source.count=1")
    names = sorted(path.name for path in Path("copy").iterdir())
    assert names == [".irispipe", "rows.csv", "summary.json", "timeline.json"]
    assert len(list(Path("copy/.irispipe").iterdir())) == 1
    assert Path("copy/rows.csv").stat().st_size < Path("out/rows.csv").stat().st_size


@pytest.mark.parametrize("how", ["--clock virtual", "--processes one", "--set c.process=c"])
def test_a_refusal_in_start_leaves_earlier_results_whole(how):
    deploy(source={"type": kit("Flaky"), "count": 3, "fault": "raise"}, a=writer())
    irispipe(RUN, status=1)
    assert Path("out/notes.partial.txt").exists()
    put("out/mine.txt")
    deploy(a=writer(), b=writer(path="deep/er/b.txt"), c=writer(path="mine.txt"))
    assert NOT_OURS in refused(f"run graph.toml --out out --overwrite --trace --report {how}")


@pytest.mark.parametrize("out", ["", "--out new/folder"])
@pytest.mark.parametrize("other", ["a.txt", "b/../a.txt", "a.partial.txt", "a.txt/inner.txt"])
def test_two_nodes_that_claim_one_path_leave_no_folder(out, other):
    deploy(a=writer(path="a.txt"), b=writer(path=other))
    assert "both write" in refused(f"run graph.toml --clock virtual {out}")


def test_a_refusal_in_python_is_an_input_error():
    graph = Graph.load(deploy(a=writer(path="summary.json")))
    before = snapshot()
    with pytest.raises(InputError, match="belongs to the run"):
        graph.run()
    assert snapshot() == before


def test_a_folder_that_cannot_be_written_or_is_in_use_is_refused(monkeypatch):
    deploy()
    assert "not a folder" in refused("run graph.toml --out graph.toml/out")
    with ResultFolder(Path("out")):
        always_refused(RUN, "another command")
    monkeypatch.setattr(os, "access", lambda path, mode: not mode & os.W_OK)
    always_refused(RUN, "not writable")


def test_a_killed_run_keeps_its_rows_and_can_be_overwritten():
    nodes = {
        "source": {"type": kit("Clock"), "count": 2, "speed": 1, "step_ns": 3600 * 10**9},
        "rows": rows(),
        "tape": {"type": "mcap.record", "input": "source"},
        "camera": {"type": "dvs.simulator", "width": 8, "height": 8, "speed": 0.1},
        "binner": {"type": "dvs.binner", "input": "camera.events", "window": "5ms"},
        "pictures": {"type": "sink.png", "input": "binner"},
    }
    table, tape = Path("out/rows.partial.csv"), Path("out/tape.partial.mcap")

    def is_recorded():
        return any(it[0] == PACKETS for chunk in RecordingReader(tape).chunks() for it in chunk)

    with Command(write_deployment(nodes)) as command:
        wait_until(Path("out/pictures.partial/000000.png").exists)
        wait_until(lambda: len(table.read_text().splitlines()) == 2 and is_recorded())
        workers = psutil.Process(command.process.pid).children()
    wait_until(lambda: all(is_gone(worker.pid) for worker in workers))
    assert not Path("out/summary.json").exists()
    again = f"{RUN} --duration 20ms"
    put("out/pictures.partial/notes.txt")
    always_refused(again, NOT_OURS)
    Path("out/pictures.partial/notes.txt").unlink()
    assert "--overwrite" in refused(again)
    irispipe(f"{again} --overwrite")
    assert not list(Path("out").glob("*partial*"))
    assert len(list(Path("out/.irispipe").iterdir())) == 1


@pytest.mark.parametrize("how", [{"processes": "one"}, {"clock": "virtual"}])
@pytest.mark.parametrize("failures", [0, 1])
def test_a_result_is_partial_if_its_stream_was_cut_off(how, failures):
    graph = Graph().add("source", Flaky, count=5, fault="raise", failures=failures)
    graph.add("relay", "load.delay", input="source", service="1us").add(
        "rows", "sink.csv", input="relay"
    )
    if failures:
        with pytest.raises(RunFailed):
            graph.run(out="out", **how)
    else:
        graph.run(out="out", **how)
    (table,) = Path("out").glob("rows*")
    assert table.name == ("rows.partial.csv" if failures else "rows.csv")


def test_a_second_ctrl_c_leaves_results_partial():
    source = {"type": kit("Clock"), "count": 3}
    slow = {"type": "load.delay", "input": "log", "service": "1h"}
    log = {"type": kit("Logged"), "input": "source"}
    with Command(deploy(source=source, log=log, slow=slow, rows=rows(input="slow"))) as command:
        wait_until(lambda: len(logged("log")) == 3)
        command.process.send_signal(signal.SIGINT)
        with pytest.raises(subprocess.TimeoutExpired):
            command.finish(1)
        command.process.send_signal(signal.SIGINT)
        assert command.finish() == 130
    files = [command.summary["nodes"][name]["files"] for name in ("log", "rows")]
    assert files == [["log.txt"], ["rows.partial.csv"]]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def on_both_hosts(far_path, **options):
    hosts = {name: {"address": f"127.0.0.1:{free_port()}"} for name in ("near", "far")}
    nodes = {
        "source": SOURCE | {"host": "near"},
        "a": writer(host="near", path="a.txt"),
        "b": writer(host="far", path=far_path),
    }
    file = write_deployment(nodes, hosts)
    before = snapshot()
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(Graph.load(file).run, out="out", host=it, **options) for it in hosts]
    return [run.exception() for run in runs], snapshot() == before


def test_hosts_share_a_folder_but_not_a_file():
    for host in ("near", "far"):
        create_keys(Path("keys"), host)
    errors, unchanged = on_both_hosts("a.txt")
    assert ["both write" in str(error) for error in errors] + [unchanged] == [True] * 3
    assert on_both_hosts("b.txt", trace=True)[0] == [None, None]
    assert len(list(Path("out").glob("trace*.json"))) == 2
    assert on_both_hosts("b.txt", overwrite=True)[0] == [None, None]
    assert Path("out/a.txt").read_text() == Path("out/b.txt").read_text() == "ours"
    assert on_both_hosts("a.txt", overwrite=True)[1]


def test_a_folder_of_the_first_release_is_overwritten_but_for_the_users_files():
    shutil.copytree(FIXTURES, ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
    run = "run graph.toml --clock virtual --out run"
    assert "--overwrite" in refused(run)
    put("run/pictures/mine.png")
    always_refused(run, NOT_OURS)
    Path("run/pictures/mine.png").unlink()
    write_report("run")
    irispipe(f"{run} --overwrite --set rows.path=other.csv")
    assert not [*Path("run").glob("report*"), *Path("run").glob("trace*")]
    irispipe(f"{run} --overwrite")  # The first rows.csv is still known, though its summary is gone.


def test_a_report_of_the_first_release_is_remade_though_its_tables_have_changed():
    shutil.copytree(FIXTURES, ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
    table = Path("run/report-data/edges.csv")
    table.write_text("run,edge\n")
    assert write_report("run") == write_report("run")
    assert "sent" in table.read_text()


@pytest.mark.parametrize("process", ["main", "worker"])
def test_a_warning_may_be_any_object(process):
    put("own.py", WARNS)
    graph = Graph().add("source", **SOURCE)
    graph.add("own", "own.py:Warns", input="source", process=process)
    warnings = graph.run().summary["nodes"]["own"]["warnings"]
    assert warnings == ["no good", "KeyError()", "7"]


WARNS = """
import irispipe
class Warns(irispipe.Node):
    inputs = {"in": irispipe.Payload}
    def on_packet(self, packet):
        for warning in (ValueError("no good"), KeyError(), 7):
            self.warn(warning)
"""


def test_the_shutter_keeps_the_pictures_of_a_run_that_was_cut_off():
    def fail(packet):
        raise ValueError("no good")

    graph = Graph().feed("camera", [Picture(t, np.zeros((2, 2), np.uint8)) for t in range(1, 999)])
    graph.feed("cues", [Labels.from_rows([(t * 1000, t, 1)]) for t in range(998)])
    graph.add("shutter", "iris.shutter", input=["camera", "cues"], save="taken.npz")
    graph.callback("fail", fail, input={"from": "shutter.pictures", "capacity": 1})
    with pytest.raises(RunFailed) as caught:
        graph.run(out="out", clock="virtual")
    with np.load("out/taken.partial.npz") as taken:
        frames = caught.value.result.summary["nodes"]["shutter"]["results"]["frames"]
        assert 0 < frames <= len(taken["images"]) < 998


@pytest.mark.parametrize(
    "line", ["{", "[]", "7", '{"format_version": 1, "files": []}', '{"format_version": 1, "x": 1}']
)
def test_a_damaged_line_in_the_ledger_is_skipped(line):
    deploy()
    irispipe(RUN)
    (log,) = Path("out/.irispipe").iterdir()
    log.write_text(f"{line}\n{log.read_text()}")
    irispipe(f"{RUN} --overwrite")
    (log,) = Path("out/.irispipe").iterdir()
    log.write_text(f"{line}\n")
    Path("out/summary.json").unlink()  # It lists the results too, as in the first release.
    always_refused(RUN, NOT_OURS)


def test_two_commands_that_chose_the_same_fresh_name_get_two_folders():
    second = ResultFolder(None)
    second.root.mkdir(parents=True)
    taken = second.root
    with second, second.writing("notes.txt") as draft:
        draft.write_text("ours")
    assert list(taken.iterdir()) == []
    assert Path(f"{taken}-2/notes.txt").read_text() == "ours"
