from irispipe.report import history, latency
from irispipe.report.plots import SvgPlot


def skip_drawing(monkeypatch):
    """Leave a report's plots blank. Drawing takes most of the time of a small report."""
    for module in (history, latency):
        monkeypatch.setattr(
            module, "to_svg", lambda _, title, text, csv: SvgPlot(title, text, "", csv)
        )
