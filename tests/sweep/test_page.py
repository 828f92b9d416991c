from pathlib import Path

from irispipe import Node, Payload, setting
from tests.kit import write_deployment
from tests.report.browser import cut_off, open_browser, table_rows
from tests.report.test_report import text_of
from tests.sweep.running import sweep


def test_a_searchs_page_cuts_nothing_off_and_links_its_files(chromium, no_pool, no_plots):
    name = "a_stage_with_a_rather_long_name"
    source = {"type": "load.source", "count": 20}
    file = write_deployment({"source": source, name: {"type": "load.delay", "input": "source"}})
    sweep(
        f"{file} --clock virtual --search source.rate_hz=100..400 --tolerance 0.9 --out out "
        f"--at-most latency_p99_us=6ms --vary {name}.service=5ms --plot path.source.{name}.rate_hz"
    )
    with open_browser(chromium) as (page, _, errors):
        page.goto(Path("out/report.html").absolute().as_uri())
        assert (cut_off(page), errors) == ([], [])
        links = page.eval_on_selector_all(".files a", "all => all.map(it => it.textContent)")
        assert set(links) == {"search.csv", "sweep.csv", "spread.csv", "plot.png", "plot.svg"}
        headings = page.locator("#points th").all_text_contents()
        first, *_, last = (
            dict(zip(headings, it, strict=True)) for it in table_rows(page, "points")
        )
    assert (first["latency_p99"], first["Bounds"], last["Bounds"]) == ("5 ms", "held", "broken")


def test_clock_rates_are_plotted_to_scale(no_pool, no_plots):
    work = {"type": "load.sink", "input": "source", "service": {"cycles": 100, "clock": "1MHz"}}
    file = write_deployment({"source": {"type": "load.source", "count": 2}, "work": work})
    sweep(f"{file} --clock virtual --vary work.service.clock=250kHz,1GHz --plot wall_s --out out")
    assert "work.service.clock (MHz)" in Path("out/plot.svg").read_text()


class Scorer(Node):
    inputs = {"in": Payload}
    seen: int = setting(0, "With none, there is no accuracy.")

    def on_packet(self, packet):
        self.results.update(accuracy=1.0 if self.seen else float("nan"), done=True)


def test_a_result_that_some_points_lack_is_not_the_same_at_every_point(no_pool, no_plots):
    scorer = {"type": f"{__file__}:Scorer", "input": "source"}
    file = write_deployment({"source": {"type": "load.source", "count": 1}, "scorer": scorer})
    sweep(f"{file} --clock virtual --vary scorer.seen=0,1 --out out")
    steady = text_of("out/report.html").split("every point that finished")[1].split("Points")[0]
    assert steady.split() == ["scorer.done", "true"]
