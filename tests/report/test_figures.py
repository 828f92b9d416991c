"""Figures that a reader could take for something else."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from irispipe import Graph, write_report
from irispipe.report import compare, history
from irispipe.report.node_files import describe_files
from irispipe.report.rates import even_rates
from irispipe.report.runs import StoredRun
from irispipe.report.units import format_share, format_us
from irispipe.report.wording import data_size, ending, losses, settings
from tests.kit import kit
from tests.report.test_report import area, records, text_of
from tests.report.undrawn import skip_drawing

T_S = np.arange(51) / 10


@given(st.floats(1, 300), st.floats(0, 1))
def test_a_steady_stream_has_one_rate(rate_hz, phase):
    rates = even_rates(T_S, np.floor(rate_hz * T_S + phase), 1)
    assert len(set(rates)) == 1
    assert rates[0] == pytest.approx(rate_hz, abs=0.21)


@given(st.lists(st.integers(0, 5), min_size=50, max_size=50))
def test_evening_rates_moves_no_packet_far(counts):
    totals = np.cumsum([0, *counts])
    drawn = np.cumsum(even_rates(T_S, totals, 1) * np.diff(T_S))
    assert drawn[-1] == pytest.approx(totals[-1])
    assert abs(drawn - totals[1:]).max() < 1.26


def test_a_stall_and_a_lone_drop_stay_where_they_were():
    stalled = even_rates(T_S, np.floor(16.7 * (T_S - np.clip(T_S - 2, 0, 1))), 1)
    assert not stalled[21:29].any()
    assert stalled[:18] == pytest.approx(16.7, abs=0.6)
    assert np.flatnonzero(even_rates(T_S, 1.0 * (T_S > 3.05), 1)).tolist() == [30]


def test_nearly_all_does_not_read_as_all():
    shares = (0, 1e-6, 0.5, 0.989, 3423 / 3430, 1 - 1e-6, 1)
    assert " ".join(map(format_share, shares)) == "0.0% <0.1% 50% 99% 99.8% >99.9% 100%"


def slow_chain(out, service, **options):
    graph = Graph().add("source", "load.source", rate_hz=40, count=80)
    graph.add("slow", "load.delay", input={"from": "source", "capacity": 2}, service=service)
    graph.add("sink", "load.sink", input="slow")
    return graph.run(out=out, clock="virtual", **options).summary


def test_a_backlog_shows_in_the_latency_over_time_and_a_steady_rate_is_flat(monkeypatch):
    skip_drawing(monkeypatch)
    path = slow_chain("run", "60ms")["paths"][0]
    assert "Latency over time" in text_of(write_report("run"))
    rows = [row for row in records("run/report-data/path-latency.csv") if row["latency_ms"]]
    # Packet n is due at 25 n ms, and ends at 60 (n + 1) ms.
    for row in rows:
        ends_ms = 1000 * np.array([float(row["from_s"]), float(row["to_s"])])
        least, most = ends_ms - 25 * (ends_ms / 60 - 1)
        assert least - 1 <= float(row["latency_ms"]) <= most + 1
    assert len(rows) > 20
    timeline = json.loads(Path("run/timeline.json").read_text())
    assert timeline["paths"][0]["packets"][-1] == path["packets"]
    throughput = records("run/report-data/throughput.csv")
    rates = [float(row["packets_per_s"]) for row in throughput if row["edge"] == "slow → sink"]
    assert rates == pytest.approx([1000 / 60] * len(rates), 0.03)


def test_a_comparison_tells_durations_apart_and_gives_an_empty_step_no_latency(monkeypatch):
    skip_drawing(monkeypatch)
    runs = slow_chain("long", "300ms", duration="1s"), slow_chain("short", "300ms", duration="0.5s")
    assert "(--duration) 1 s 0.5 s" in " ".join(text_of(write_report("long", "short")).split())
    values = [row["latency_ms"] for row in records("comparison-data/edge-latency.csv")]
    assert "" in values
    assert values.count("0.0") == 2  # Only each run's first packet did not wait.
    waits_ms = [float(it) for it in values if it]
    assert (len(waits_ms), max(waits_ms)) == (
        sum(it["edges"][0]["delivered"] for it in runs),
        pytest.approx(runs[0]["edges"][0]["latency_us"]["max"] / 1000),
    )


def test_runs_that_recorded_no_duration_are_not_said_to_share_one(monkeypatch):
    skip_drawing(monkeypatch)
    for name in "ab":
        shutil.copytree(Path(__file__).parents[1] / "fixtures/result-folders-0.1.0/run", name)
    assert "did not record its --duration" in text_of(write_report("a", "b"))


def test_a_payload_of_numbers_has_no_size_and_an_unset_setting_gives_its_default():
    graph = Graph().add("source", kit("Clock"), count=2).add("rows", "sink.csv", input="source")
    summary = graph.run(clock="virtual").summary
    assert data_size(summary["edges"][0]) == "numbers only"
    assert settings(summary["nodes"]["rows"])["path"] == "not set (default: NODE.csv)"


def test_what_happens_at_time_zero_is_plotted(monkeypatch):
    skip_drawing(monkeypatch)
    edge = {"from": "source", "when_full": "drop-newest", "capacity": 4}
    graph = Graph().add("source", "load.source", count=200).add("sink", "load.sink", input="source")
    graph.add("slow", "load.delay", input=edge, service="5ms").run(out="run", clock="virtual")
    write_report("run")
    assert area(records("run/report-data/drops.csv"), "packets_per_s") == pytest.approx(194)
    assert area(records("run/report-data/throughput.csv"), "packets_per_s") == pytest.approx(206)
    assert "source → sink" in {row["path"] for row in records("run/report-data/path-latency.csv")}


def test_a_wait_that_outlasts_the_run_is_not_over_100_percent(monkeypatch):
    skip_drawing(monkeypatch)
    slow_chain("run", "60ms")
    timeline = json.loads(Path("run/timeline.json").read_text())
    timeline["t_s"][-1] += 5
    timeline["nodes"]["source"]["blocked_s"][-1] += 5
    Path("run/timeline.json").write_text(json.dumps(timeline))
    write_report("run")
    assert max(float(row["percent"]) for row in records("run/report-data/blocked.csv")) == 100


def axes_of(monkeypatch, quantity, **values):
    monkeypatch.setattr(history, "to_svg", lambda figure, *_: figure.axes[0])
    curves = {name: (np.arange(len(it) + 1.0), np.array(it, float)) for name, it in values.items()}
    return history._plot([], history.QUANTITIES[quantity], curves, "", "", "")


@pytest.mark.parametrize("quantity", ["edge-latency", "throughput"])
@pytest.mark.parametrize(("low", "scale"), [([0.1, 2, 2], "log"), ([0, 0, 0], "linear")])
def test_no_value_is_below_its_axis(monkeypatch, quantity, low, scale):
    axes = axes_of(monkeypatch, quantity, low=low, middle=[2, 2, 2], high=[900, 900, 900])
    assert axes.get_yscale() == scale
    assert axes.get_ylim()[0] < min(low)


def test_an_axis_of_millions_needs_no_multiplier(monkeypatch):
    axes = axes_of(monkeypatch, "throughput", fast=[2e6, 2e6])
    assert "2M" in [label.get_text() for label in axes.get_yticklabels()]


def test_a_node_s_own_loss_is_among_the_losses():
    summary = slow_chain(False, "1ms")
    assert losses(summary) == []
    summary["nodes"]["slow"]["loss"] = 0.3
    assert losses(summary) == ["Lost inside nodes: 30% in slow."]


def test_short_and_negative_times_keep_their_digits():
    assert ending({"status": "ok", "clock": "real", "wall_s": 0.00149}) == "Finished in 1.49 ms."
    assert list(map(format_us, (999.4, 999.6, -1500, 2e6))) == ["999 µs", "1 ms", "-1.5 ms", "2 s"]


def test_runs_differ_in_their_ports_and_in_when_a_setting_changed():
    runs = [StoredRun(Path(), name, slow_chain(False, "1ms"), None) for name in "ab"]
    runs[1].summary["edges"][0]["from_port"] = "other"
    for run, t_us in zip(runs, (10, 20), strict=True):
        run.summary["nodes"]["slow"]["changes"] = [{"setting": "gain", "value": 2, "t_us": t_us}]
    assert compare.differences(runs) == [
        ["source → slow.from_port", "out", "other"],
        ["slow.gain (changed at, µs)", [10], [20]],
    ]


def test_the_samples_of_a_series_end_with_its_highest_number():
    Path("maps").mkdir()
    for number in range(1, 17):
        Image.new("L", (1, 1)).save(f"maps/{number}.png")
    run = StoredRun(Path(), "run", {"nodes": {"mapper": {"files": ["maps"]}}}, None)
    (series,) = describe_files(run, Path()).series
    assert [it.link.text for it in series] == [f"maps/{n}.png" for n in (4, 8, 12, 16)]


def test_the_hops_of_a_path_that_branches_say_what_their_means_cover(monkeypatch):
    skip_drawing(monkeypatch)
    slow_chain("chain", "1ms")
    graph = Graph().add("source", "load.source", count=2)
    graph.add("slow", "load.delay", input="source", service="1ms")
    graph.add("sink", "load.sink", input=["source", "slow"]).run(out="fork", clock="virtual")
    assert ["branches" in text_of(write_report(it)) for it in ("chain", "fork")] == [False, True]
