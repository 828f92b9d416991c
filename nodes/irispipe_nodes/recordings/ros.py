"""ROS 1 and ROS 2 bags: one topic of events, and the IMU and image topics beside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError
from irispipe_nodes.dvs.imu import Imu
from irispipe_nodes.extras import require
from irispipe_nodes.recordings import ros1
from irispipe_nodes.recordings import ros_messages as parse
from irispipe_nodes.recordings.binary import batches
from irispipe_nodes.recordings.decoder import BLOCK_EVENTS, Block, Decoder, Hints, Side, nearest
from irispipe_nodes.recordings.evt import EvtStream

_SIDE_TYPES = {"imu": "sensor_msgs/Imu", "frames": "sensor_msgs/Image"}
_ENCODINGS = ("", "evt3", "mono")
_Messages = list[tuple[parse.EventMessage, float]]


class Ros2Bag:
    """A folder, `.mcap` or `.db3`, through rosbags. It offers what `Ros1Bag` does."""

    format, cdr = "ros2", True

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._library = require("rosbags.rosbag2", "ros", "Reading a ROS 2 bag")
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
    takes = ("stream",)

    def __init__(self, path: Path, hints: Hints) -> None:
        super().__init__(path, hints)
        with self.parsing("the bag"):
            self._bag = ros1.Ros1Bag(self) if _is_ros1(path) else Ros2Bag(self)
        self.format, topics = self._bag.format, self._bag.topics
        cameras = [name for name, kind in topics.items() if kind in parse.ARRAYS + parse.PACKETS]
        if not cameras:
            raise InputError(
                f"{path}: none of its topics ({', '.join(topics) or 'none'}) has events. The types "
                f"read are {', '.join(parse.ARRAYS + parse.PACKETS)}."
            )
        self._topic = self.choose(cameras)
        self._packed = topics[self._topic] in parse.PACKETS
        self._side_topics = {
            side: name
            for side, kind in _SIDE_TYPES.items()
            if (name := nearest((n for n in topics if topics[n] == kind), self._topic, cameras))
        }
        first = next((message for message, _ in self._messages()), None)
        self._encoding = first.encoding if first else ""
        if self._encoding not in _ENCODINGS:
            raise self.refuse(
                f"{self._topic} is encoded as {self._encoding!r}, and only evt3 and mono are read. "
                "Republish it as dvs_msgs/EventArray."
            )
        self.size = first.size if first and all(first.size) else None
        self.sides = {*self._side_topics, *["triggers"] * (self._encoding == "evt3")}

    def blocks(self) -> Iterator[Block]:
        stream = EvtStream("evt3")
        with self.parsing(f"a message on {self._topic}"):
            for batch in self._batches():
                messages, share_done = [message for message, _ in batch], batch[-1][1]
                if self._encoding == "evt3":
                    yield from (block for block, _ in stream.decode(_words(batch), share_done))
                elif self._encoding == "mono":
                    t, x, y, p = map(
                        np.concatenate, zip(*map(parse.mono_events, messages), strict=True)
                    )
                    yield Block(t, x, y, p, share_done)
                else:
                    yield Block(*parse.array_events(messages, self._bag.cdr), share_done)
        # A sensor's stream is cut into messages anywhere, so one may end in mid-event.
        self.warnings |= {kind: text for kind, text in stream.faults().items() if kind != "cut"}

    def side(self, name: str) -> Iterator[Side | int]:
        topic = self._side_topics.get(name, self._topic)
        read = {"imu": self._imu, "frames": self._frames, "triggers": self._triggers}[name]
        with self.parsing(f"a message on {topic}"):
            yield from read(topic)

    def _triggers(self, topic: str) -> Iterator[Side | int]:
        stream = EvtStream("evt3")
        for batch in self._batches():
            yield from stream.triggers(_words(batch))

    def _imu(self, topic: str) -> Iterator[Side | int]:
        self.note(f"IMU samples are from {topic}, and in the camera's axes.")
        samples = (parse.imu_sample(data, self._bag.cdr) for data, _ in self._bag.messages(topic))
        for batch in batches(samples, len, 2**11):
            t_us, rows = zip(*batch, strict=True)
            yield Imu(np.array(t_us), *np.hsplit(np.array(rows), 2))

    def _frames(self, topic: str) -> Iterator[Side | int]:
        self.note(f"Frames are from {topic}.")
        for data, _ in self._bag.messages(topic):
            if picture := parse.picture(data, self._bag.cdr):
                yield picture
            else:
                self.warnings["frames"] = "Frames that aren't 8-bit gray or RGB are left out."

    def _batches(self) -> Iterator[_Messages]:
        event_bytes = 2 if self._encoding == "evt3" else 12
        return batches(
            self._messages(), lambda pair: len(pair[0].data), event_bytes * BLOCK_EVENTS - 2**14
        )

    def _messages(self) -> Iterator[tuple[parse.EventMessage, float]]:
        expected, lost = None, 0
        with self.parsing(f"a message on {self._topic}"):
            for data, share_done in self._bag.messages(self._topic):
                message = parse.event_message(data, self._bag.cdr, self._packed)
                if message.number is not None:
                    if expected is not None and message.number > expected:
                        lost += message.number - expected
                        self.warnings["lost"] = (
                            f"{lost:,} messages of events never reached the bag, going by their "
                            "sequence numbers."
                        )
                    expected = message.number + 1
                yield message, share_done


def _is_ros1(path: Path) -> bool:
    if path.is_dir():
        return False
    with path.open("rb") as file:
        return file.read(len(ros1.MAGIC)) == ros1.MAGIC


def _words(batch: _Messages) -> NDArray[np.uint16]:
    return np.frombuffer(b"".join(message.data for message, _ in batch), "<u2")
