import numpy as np
import pytest

from irispipe.measure.clocks import ClockOffset
from irispipe.measure.histogram import PERCENTILES, EdgeTimes


@pytest.mark.parametrize("count", [1, 100, 512, 20_000])
@pytest.mark.parametrize("typical_ns", [50, 30_000, 2e9])
def test_figures_are_within_one_percent_for_a_reader_of_the_same_memory(count, typical_ns):
    samples = np.random.default_rng(count).lognormal(np.log(typical_ns), 1.5, count).astype(int)
    words = memoryview(bytearray(8 * EdgeTimes.WORDS)).cast("q")
    writer = EdgeTimes(words)
    for sample in samples.tolist():
        writer.record(sample)
    figures = EdgeTimes(words).read().describe_us()
    for name, share in PERCENTILES.items():
        exact = np.quantile(samples, round(share / 100, 6), method="inverted_cdf") / 1000
        assert figures[name] == pytest.approx(exact, rel=0.008, abs=0.001)
    assert figures["max"] == samples.max() / 1000
    assert figures["mean"] == pytest.approx(samples.mean() / 1000, rel=0.001, abs=0.002)
    assert EdgeTimes(words).read().count() == count


def test_no_samples_give_no_figures_and_odd_ones_are_counted():
    histogram = EdgeTimes(memoryview(bytearray(8 * EdgeTimes.WORDS)).cast("q"))
    assert set(histogram.read().describe_us().values()) == {None}
    for sample in (-5, -1, 0, 2**60):
        histogram.record(sample)
    assert (histogram.read().count(), histogram.read().describe_us()["p50"]) == (4, 0)


def test_the_true_clock_offset_stays_within_the_stated_error():
    random, clock = np.random.default_rng(0), ClockOffset()

    def ahead_ns(now_ns):
        return 86_400 * 10**9 + round(80e-6 * now_ns)

    for asked_ns in range(0, 600 * 10**9, 200_000_000):
        there_ns, back_ns = (20_000 + int(random.exponential(mean)) for mean in (3e5, 3e4))
        read_ns, answered_ns = asked_ns + there_ns, asked_ns + there_ns + back_ns
        clock.update(asked_ns, read_ns + ahead_ns(read_ns), answered_ns)
        for now_ns in (answered_ns, answered_ns + 190_000_000):
            assert abs(clock.offset_ns + ahead_ns(now_ns)) <= clock.error_ns(now_ns) < 10**6
