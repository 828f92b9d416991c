import pytest

from irispipe.sweep import executors, page


@pytest.fixture
def no_pool(monkeypatch):
    """Runs virtual points in this process, which saves starting another."""
    run = executors.run_point

    def in_turn(pool, points):
        return ((point, run(pool._shared, point, pool._root / point.name)) for point in points)

    monkeypatch.setattr(executors.PointPool, "run", in_turn)


@pytest.fixture
def no_plots(monkeypatch):
    """Leaves the plots out of a sweep's page, which saves most of a small sweep's time."""
    monkeypatch.setattr(page, "MAX_PLOTS", 0)
