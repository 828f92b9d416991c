import pytest

from irispipe.sweep import executors


@pytest.fixture
def no_pool(monkeypatch):
    """Runs virtual points in this process, which saves starting another."""
    run = executors.run_point

    def in_turn(pool, points):
        return ((point, run(pool._shared, point, pool._root / point.name)) for point in points)

    monkeypatch.setattr(executors.PointPool, "run", in_turn)
