import csv
import html
import json
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from irispipe import Graph, InputError, RunFailed, write_report
from irispipe.cli.main import main
from tests.kit import kit
from tests.report.browser import AWKWARD, FORMULA, SCRIPT, TAG, cut_off, open_browser, table_rows
from tests.report.undrawn import skip_drawing

DOCS = (Path(__file__).parents[2] / "docs/timing/reports.md").read_text("utf-8")


def overloaded(out, when_full="drop-newest", deadline="12ms"):
    graph = Graph("overload").add("source", "load.source", rate_hz=400, count=400)
    edge = {"from": "source", "when_full": when_full, "capacity": 4}
    graph.add("slow", "load.delay", input=edge, service="5ms")
    graph.add("sink", "load.sink", input="slow", deadline=deadline)
    return graph.run(out=out, clock="virtual").summary


def records(file):
    with Path(file).open(encoding="utf-8", newline="") as text:
        return list(csv.DictReader(text))


def text_of(page):
    return html.unescape(
        re.sub(r"<[^>]*>", " ", Path(page).read_text("utf-8").replace("<wbr>", ""))
    )


def area(rows, column):
    return sum(float(row[column]) * (float(row["to_s"]) - float(row["from_s"])) for row in rows)


def test_the_numbers_behind_the_plots_agree_with_the_summary():
    summary = overloaded("run")
    page = write_report("run")
    assert page == Path("run/report.html")
    (path,), edge = summary["paths"], summary["edges"][0]
    data = Path("run/report-data")

    def of_edge(name):
        return [row for row in records(data / name) if row["edge"] == "source → slow"]

    assert area(of_edge("throughput.csv"), "packets_per_s") == pytest.approx(edge["delivered"])
    assert area(of_edge("drops.csv"), "packets_per_s") == pytest.approx(edge["dropped"])
    assert max(float(row["packets"]) for row in of_edge("depth.csv")) == 4 + 1  # One is on its way.
    waits_ms = [float(row["latency_ms"]) for row in of_edge("edge-latency.csv")]
    assert waits_ms[len(waits_ms) // 2] == pytest.approx(edge["latency_us"]["p50"] / 1000, 0.02)
    busy = [row for row in records(data / "busy.csv") if row["node"] == "slow"]
    assert area(busy, "percent") / 100 == pytest.approx(summary["nodes"]["slow"]["busy_s"], 0.01)
    hops = [row for row in records(data / "hops.csv") if row["packets"] == "all"]
    parts = ("queueing_us", "transit_us", "compute_us")
    total_us = sum(float(hop[part]) for hop in hops for part in parts)
    assert total_us == pytest.approx(path["latency_us"]["mean"])
    last = records(data / "percentiles.csv")[-1]
    assert (float(last["percentile"]), float(last["latency_us"])) == (
        100,
        path["latency_us"]["max"],
    )

    text = text_of(page)
    assert text.index(summary["bottleneck"]["sentence"]) < text.index("Dropped:")
    assert f"Dropped: {edge['dropped']} of 400 packets" in text
    assert f"{path['deadline_misses']} of {path['packets']} packets" in text
    assert "not plotted: blocked time" in text
    links = re.findall(r'href="(report-data/.*?)"', page.read_text("utf-8"))
    assert len(links) > 8
    assert all(records(page.parent / link) for link in links)


def test_rates_leave_out_the_time_of_closing_and_no_node_is_over_100_percent_busy(monkeypatch):
    skip_drawing(monkeypatch)
    graph = Graph().add("source", "load.source", count=3)
    graph.add("slow", "load.delay", input="source", service="1s").run(out="run", clock="virtual")
    file = Path("run/timeline.json")
    timeline = json.loads(file.read_text())
    timeline["t_s"][-1] += 5
    file.write_text(json.dumps(timeline))
    write_report("run")
    busy = [row for row in records("run/report-data/busy.csv") if row["node"] == "slow"]
    assert float(busy[-1]["to_s"]) == 3
    assert [float(row["percent"]) for row in busy] == pytest.approx([100] * len(busy), abs=3)


def test_awkward_names_stay_text_in_a_page_that_loads_nothing(chromium):
    graph = Graph().add("source", "load.source", count=20, rate_hz=100, process=f"_$x^$ 眼 {TAG}")
    graph.add("odd", AWKWARD, input="source", label=SCRIPT, process=FORMULA)
    graph.add("sink", "load.sink", input=["odd.note", "odd.frame"], process=FORMULA)
    summary = graph.run(out=FORMULA).summary
    alone = Path(shutil.copy(write_report(FORMULA), "alone.html")).absolute().as_uri()
    with open_browser(chromium) as (page, requests, errors):
        page.goto(alone)
        assert (page.title(), errors) == ("run · irispipe", [])
        assert [url for url in requests if not url.startswith("data:")] == [alone]
        assert page.locator("script, [onerror]").count() == 0
        assert page.inner_text("h1 + p") == summary["bottleneck"]["sentence"]
        text = page.inner_text("body")
        for shown in (f"odd: {TAG}", f"label\t{SCRIPT}", f"{SCRIPT} {FORMULA}", "<script>.png"):
            assert shown in text
        assert f"{FORMULA}.png 9 B can't be read as a picture" in text
        assert [row[2] for row in table_rows(page, "nodes")] == [f"_$x^$ 眼 {TAG}", *[FORMULA] * 2]
        assert table_rows(page, "edges")[1][:1] == ["odd.note → sink.in"]
        widths = dict(page.evaluate("[...document.images].map(it => [it.alt, it.naturalWidth])"))
        assert all(widths.values())
        assert widths["<script>.png"] == 8
        assert {"Latency by percentile", "Hops of source → sink", "Memory"} <= set(widths)
        assert cut_off(page) == []
    tables = {file.stem: records(file) for file in Path(FORMULA, "report-data").iterdir()}
    cells = {cell for rows in tables.values() for row in rows for cell in row.values()}
    assert {f"'{FORMULA}", f"'{FORMULA}.inner", SCRIPT, TAG} <= cells
    assert not [cell for cell in cells if cell.startswith("=")]
    assert f"'{FORMULA}" in {row["process"] for row in tables["memory"]}


def test_several_runs_are_compared():
    blocking, dropping = overloaded("a/run", "block", "9ms"), overloaded("b/run")
    result = CliRunner().invoke(main, ["report", "a/run", "b/run"])
    assert (result.exit_code, result.stdout) == (0, "comparison.html\n")
    differing = text_of("comparison.html").split("What differs")[2].split("The contents")[0]
    expected = "Setting a/run b/run source → slow.when_full block drop-newest"
    expected += " source → sink.deadline_us 9,000 12,000"
    assert " ".join(differing.split()) == expected
    means = {row["run"]: row["latency_mean_us"] for row in records("comparison-data/paths.csv")}
    assert [float(means[run]) for run in ("a/run", "b/run")] == [
        summary["paths"][0]["latency_us"]["mean"] for summary in (blocking, dropping)
    ]
    drops = [row for row in records("comparison-data/drops.csv") if row["run"] == "b/run"]
    assert area(drops, "packets_per_s") == pytest.approx(dropping["edges"][0]["dropped"])
    rates = [row for row in records("comparison-data/throughput.csv") if row["run"] == "a/run"]
    assert area(rates, "packets_per_s") == pytest.approx(400)
    with pytest.raises(InputError, match="exists"):
        write_report("a/run", "b/run")


def test_a_run_that_failed_before_any_packet_ended_is_reported():
    graph = Graph().add("source", kit("Clock"))
    graph.add("bad", kit("Logged"), input="source", fault="raise")
    with pytest.raises(RunFailed) as failure:
        graph.run()
    text = text_of(write_report(failure.value.result.out))
    assert "Failed: node 'bad' raised ValueError: no good" in text
    assert "bad.partial.txt" in text
    assert "No packet reached the end of a path." in text


def test_a_run_without_packets_or_timeline_is_reported():
    graph = Graph().add("source", "load.source", count=0).add("sink", "load.sink", input="source")
    graph.run(out="run", clock="virtual")
    with_timeline = write_report("run").read_bytes()
    Path("run/timeline.json").unlink()
    assert write_report("run").read_bytes() == with_timeline
    assert "There is no timeline" in text_of("run/report.html")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "there is no nowhere/summary.json"),
        (["."], "such as run"),
        (["run", "./run/"], "named twice"),
        (["run", "--out", "run"], "ends in .html"),
        (["cut"], "cut/summary.json is damaged"),
        (["later"], "not in irispipe's format 1"),
    ],
)
def test_a_bad_folder_exits_with_2(arguments, message):
    for name, text in {"run": json.dumps({"format_version": 1}), "cut": "{", "later": "{}"}.items():
        Path(name).mkdir()
        Path(name, "summary.json").write_text(text)
    result = CliRunner().invoke(main, ["report", *arguments])
    assert result.exit_code == 2
    assert message in result.stderr


def test_the_example_in_the_docs_runs(monkeypatch):
    skip_drawing(monkeypatch)
    (code,) = re.findall(r"```python\n(.*?)```", DOCS, re.S)
    exec(compile(code, "example.py", "exec"), {})
    assert "missed the deadline" in text_of(*Path("runs").glob("*/report.html"))
