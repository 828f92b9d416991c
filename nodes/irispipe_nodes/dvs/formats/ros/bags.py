"""ROS 1 and ROS 2 bags: one topic of events, and the IMU and image topics beside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from irispipe import freeze, require_extra
from irispipe_nodes.dvs.formats.binary import batches
from irispipe_nodes.dvs.formats.decoder import (
    AuxData,
    Block,
    Decoder,
    ReadOptions,
    stream_of_camera,
    times_of,
)
from irispipe_nodes.dvs.formats.ros import messages as parse
from irispipe_nodes.dvs.formats.ros import ros1
from irispipe_nodes.dvs.formats.ros.event_topic import EventTopic
from irispipe_nodes.dvs.formats.ros.host_clock import NEAR_US, HostClock
from irispipe_nodes.dvs.imu import Imu
from irispipe_nodes.picture import Picture

_AUX_TYPES = {"imu": "sensor_msgs/Imu", "frames": "sensor_msgs/Image"}
_ENCODINGS = ("", "evt3", "mono")


class Ros2Bag:
    """Reads a folder, `.mcap` or `.db3` with rosbags. It has the same interface as `Ros1Bag`."""

    format, cdr = "ros2", True

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._library = require_extra("rosbags.rosbag2", "ros", "Reading a ROS 2 bag")
        with self._open() as reader:
            self.topics = {c.topic: c.msgtype.replace("/msg/", "/") for c in reader.connections}

    def messages(self, topic: str) -> Iterator[tuple[bytes, float]]:
        with self._open() as reader:
            connections = [c for c in reader.connections if c.topic == topic]
            total = max(sum(connection.msgcount for connection in connections), 1)
            for number, (_, _, data) in enumerate(reader.messages(connections), 1):
                yield bytes(data), min(number / total, 1)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with self._library.Reader(self._decoder.path) as reader:
                yield reader
        except Exception as error:  # Each kind of storage has errors of its own.
            raise self._decoder.refuse(
                f"rosbags can't read it ({error}). If a crash cut it off, repair it with "
                "`mcap recover` or `ros2 bag reindex`."
            ) from None


class RosDecoder(Decoder):
    accepted_options = ("stream",)

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        with self.parsing("the bag"):
            self._bag = ros1.Ros1Bag(self) if _is_ros1(path) else Ros2Bag(self)
        self.format, topics = self._bag.format, self._bag.topics
        cameras = [name for name, kind in topics.items() if kind in parse.EVENT_TYPES]
        if not cameras:
            raise self.refuse(
                f"none of its topics ({', '.join(topics) or 'none'}) has events. The types read "
                f"are {', '.join(parse.EVENT_TYPES)}."
            )
        self._topic = self.choose_stream(cameras)
        self._packed = topics[self._topic] in parse.PACKED_TYPES
        self._aux_topics = {}
        for name, kind in _AUX_TYPES.items():
            candidates = (topic for topic in topics if topics[topic] == kind)
            if topic := stream_of_camera(candidates, self._topic, cameras):
                self._aux_topics[name] = topic
        self._events = EventTopic(self, self._messages, self._bag.cdr)
        first, self._encoding = self._events.first, self._events.encoding
        if self._encoding not in _ENCODINGS:
            raise self.refuse(
                f"{self._topic} is encoded as {self._encoding!r}, and only evt3 and mono are read. "
                "Republish it as dvs_msgs/EventArray."
            )
        self.size = first.size if first and all(first.size) else None
        self.aux_streams = {*self._aux_topics, *["triggers"] * (self._encoding == "evt3")}

    def blocks(self) -> Iterator[Block]:
        with self.parsing(f"a message on {self._topic}"):
            yield from self._events.blocks()

    def read_aux(self, name: str) -> Iterator[AuxData | int]:
        topic = self._aux_topics.get(name, self._topic)
        with self.parsing(f"a message on {topic}"):
            if name == "triggers":
                yield from self._events.triggers()
            else:
                read = self._imu if name == "imu" else self._frames
                yield from self._on_the_events_clock(read(topic), topic)

    def _on_the_events_clock(self, parts: Iterator[Imu | Picture], topic: str) -> Iterator[AuxData]:
        if (first := next(parts, None)) is None:
            return
        on_host = self._has_own_clock() and self._host.is_host_time(times_of(first).item(0))
        if on_host is None:
            self.warnings["clocks"] = (
                f"{topic} and the events are on different clocks, and the stamps of the events' "
                "messages don't relate the two."
            )
        elif on_host:
            self.assume(f"Times on {topic} are moved from the host's clock to the sensor's.")
        for part in chain([first], parts):
            if not on_host:
                yield part
            elif isinstance(part, Picture):
                yield replace(part, t_us=self._host.to_sensor(times_of(part)).item())
            else:
                yield replace(part, t_us=freeze(self._host.to_sensor(part.t_us)))

    def _has_own_clock(self) -> bool:
        """Tell whether events are on the sensor's clock. Only EVT 3 is certain to be."""
        if self._encoding == "evt3":
            return True
        stamp = next(self._events.stamps(), None)
        return stamp is not None and abs(stamp.host_us - stamp.first_us) > NEAR_US

    @cached_property
    def _host(self) -> HostClock:
        with self.parsing(f"a message on {self._topic}"):
            return HostClock(self._events.stamps())

    def _imu(self, topic: str) -> Iterator[Imu]:
        self.assume(f"IMU samples are from {topic}, and in the camera's axes.")
        samples = (parse.imu_sample(data, self._bag.cdr) for data, _ in self._bag.messages(topic))
        for batch in batches(samples, len, 2**11):
            t_us, rows = zip(*batch, strict=True)
            yield Imu(np.array(t_us), *np.hsplit(np.array(rows), 2))

    def _frames(self, topic: str) -> Iterator[Picture]:
        self.assume(f"Frames are from {topic}.")
        for data, _ in self._bag.messages(topic):
            if picture := parse.picture(data, self._bag.cdr):
                yield picture
            else:
                self.warnings["frames"] = "Frames that aren't 8-bit gray or RGB are left out."

    def _messages(self) -> Iterator[tuple[parse.EventMessage, float]]:
        with self.parsing(f"a message on {self._topic}"):
            for data, share_done in self._bag.messages(self._topic):
                yield parse.event_message(data, self._bag.cdr, self._packed), share_done


def _is_ros1(path: Path) -> bool:
    if path.is_dir():
        return False
    with path.open("rb") as file:
        return file.read(len(ros1.MAGIC)) == ros1.MAGIC
