"""Bags whose events are on the sensor's clock, while their headers are on the host's."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from irispipe import Graph, RunFailed
from irispipe_nodes.dvs.formats.ros.host_clock import HostClock, MessageTimes
from irispipe_nodes.dvs.imu import Imu
from irispipe_nodes.dvs.recording import Recording
from tests.nodes.recordings import samples

HOST_US, WRAP_US, SECOND = 1_700_000_000_000_000, 2**24, 10**6
BAGS = ["a.bag", "ros2"]


def messages(start_us, seconds, period_us=50_000):
    """Return the times of three events for each message."""
    starts = np.arange(start_us, start_us + seconds * SECOND, period_us)
    return starts[:, None] + [0, period_us // 3, period_us // 2]


def write(name, times, stamps, imu_us=(), frames_us=(), numbers=None, encoding="evt3"):
    with samples.Bag(Path(name)) as bag:
        for number, t, stamp in zip(numbers or range(len(times)), times, stamps, strict=True):
            if encoding == "evt3":
                words = [0x8000 | t >> 12 & 0xFFF, 0x6000 | t & 0xFFF, 0 * t + 1, 0 * t + 0x2001]
                data = np.stack(words, axis=1).astype("<u2").ravel()
            else:
                data = (1000 * (t - t[0])).astype("<u8")
            fields = 9, 9, number, 1000 * int(t[0]), encoding, False, data.view("u1")
            bag.send("/camera/events", "event_camera_msgs/EventPacket", int(stamp), *fields)
        vector, spread = bag.make("geometry_msgs/Vector3", 0, 0, 1), np.zeros(9)
        pose = bag.make("geometry_msgs/Quaternion", 0, 0, 0, 1)
        for t_us in imu_us:
            fields = pose, spread, vector, spread, vector, spread
            bag.send("/imu", "sensor_msgs/Imu", int(t_us), *fields)
        for t_us in frames_us:
            fields = 1, 1, "mono8", 0, 1, np.zeros(1, "u1")
            bag.send("/image", "sensor_msgs/Image", int(t_us), *fields)
    return Recording(name)


def imu_times(recording):
    return Imu.merge(list(recording.imu())).t_us


def run(name, *outputs):
    graph = Graph("bag")
    graph.add("camera", "dvs.file", path=name)
    graph.add("binner", "dvs.binner", input="camera", window="100ms")
    for output in ("binner", *outputs):
        graph.collect(output)
    return graph.run()


@pytest.mark.parametrize("encoding", ["evt3", "mono"])
@pytest.mark.parametrize("name", BAGS)
def test_imu_and_frames_join_the_events_clock_despite_drift_delay_and_wraps(name, encoding):
    def on_host(t_us):
        return HOST_US + np.rint(t_us * (1 + 200e-6)).astype(np.int64)

    times = messages(WRAP_US - 3 * SECOND, 45)
    delays = np.random.default_rng(0).exponential(1000, len(times)).astype(int)
    delays[300:340] += 60_000
    true_us = np.arange(times.min(), times.max(), 300_000)
    sides = on_host(true_us), on_host(true_us[::10])
    recording = write(name, times, on_host(times[:, 0]) + delays, *sides, encoding=encoding)
    assert recording.read().t.tolist() == times.ravel().tolist()
    # One offset for the whole bag would be out by 9,000 µs at its end.
    assert np.abs(imu_times(recording) - true_us).max() < 100
    assert np.abs([frame.t_us for frame in recording.frames()] - true_us[::10]).max() < 100
    assert not recording.warnings


def test_a_pipeline_gets_them_on_one_clock():
    times, true_us = messages(5 * SECOND, 1), np.arange(5 * SECOND, 6 * SECOND, 10_000)
    write("a.bag", times, HOST_US + times[:, 0], HOST_US + true_us)
    result = run("a.bag", "camera.imu")
    assert Imu.merge(result.outputs["camera.imu"]).t_us.tolist() == true_us.tolist()
    assert result.outputs["binner"][0].t_start_us == 5 * SECOND


@pytest.mark.parametrize("lost", [0, 7])
@pytest.mark.parametrize("pause_s", [3, 6, 12, 17, 40])
def test_wraps_in_a_long_pause_are_counted_by_the_hosts_clock(pause_s, lost):
    times = np.vstack([messages(12 * SECOND, 1), messages((13 + pause_s) * SECOND, 1)])
    numbers = [*range(20), *range(20 + lost, 40 + lost)]
    recording = write("a.bag", times, HOST_US + times[:, 0], HOST_US + times[:, 1], (), numbers)
    assert recording.read().t.tolist() == times.ravel().tolist()
    assert imu_times(recording).tolist() == times[:, 1].tolist()


def test_a_step_of_the_hosts_clock_moves_no_event():
    times = messages(SECOND, 2)
    offsets = HOST_US + 3 * WRAP_US * (times[:, 0] >= 2 * SECOND)
    recording = write("a.bag", times, offsets + times[:, 0], offsets + times[:, 1])
    assert recording.read().t.tolist() == times.ravel().tolist()
    assert imu_times(recording).tolist() == times[:, 1].tolist()


def test_the_imu_follows_a_restart_of_the_sensors_clock():
    times = np.vstack([messages(9 * SECOND, 2), messages(0, 2)])
    offsets = HOST_US + 12 * SECOND * (times[:, 0] < 9 * SECOND)
    recording = write("a.bag", times, offsets + times[:, 0], offsets + times[:, 1])
    assert (recording.contents.restarts, imu_times(recording).tolist()) == (1, times[:, 1].tolist())


def test_an_imu_on_the_sensors_clock_stays_and_one_on_no_known_clock_is_refused():
    times = messages(SECOND, 1)
    recording = write("a.bag", times, HOST_US + times[:, 0], times[:, 1])
    assert imu_times(recording).tolist() == times[:, 1].tolist()
    write("b.bag", times, 0 * times[:, 0], HOST_US + times[:, 1])
    assert len(run("b.bag").outputs["binner"]) == 10
    with pytest.raises(RunFailed, match="/imu and the events are on different clocks"):
        run("b.bag", "camera.imu")


def test_events_that_are_on_the_hosts_clock_already_move_no_imu():
    times = HOST_US + messages(0, 5)
    recording = write("a.bag", times, times[:, 0] + 2 * SECOND, times[50:, 1], encoding="mono")
    assert imu_times(recording).tolist() == times[50:, 1].tolist()


def test_messages_that_are_stamped_once_whole_are_known_by_their_last_times():
    ends = np.cumsum(np.random.default_rng(0).integers(3000, 9000, 400)).tolist()
    stamps = (MessageTimes(HOST_US + last, first, last) for first, last in pairwise(ends))
    assert HostClock(stamps).to_sensor(np.array([HOST_US + 500_000])).tolist() == [500_000]


def test_windows_that_lost_messages_touch_are_incomplete():
    numbers = [*range(8), *range(12, 20)]
    times = messages(SECOND, 1)[numbers]
    write("a.bag", times, HOST_US + times[:, 0], numbers=numbers)
    bins = run("a.bag").outputs["binner"]
    assert [number for number, window in enumerate(bins) if not window.complete] == [3, 4, 5, 6]
