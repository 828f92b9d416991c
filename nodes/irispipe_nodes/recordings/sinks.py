"""`sink.events` and `ros.bag`: a run's streams in files that other programs read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from irispipe import Facts, Input, InputError, Packet, setting
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.formats.tables import hdf5
from irispipe_nodes.dvs.imu import Imu
from irispipe_nodes.dvs.triggers import Triggers
from irispipe_nodes.picture import Picture
from irispipe_nodes.recordings.sliced_sink import SlicedSink
from irispipe_nodes.recordings.write_bag import BagWriter
from irispipe_nodes.recordings.write_hdf5 import Hdf5Writer
from irispipe_nodes.recordings.writer import Writer
from irispipe_nodes.recordings.writers import no_place_for, writer_for
from irispipe_nodes.ros.topics import RosOutput


class EventSink(SlicedSink):
    """Writes events as AEDAT 4, EVT 3 (`.raw`), HDF5, a ROS 2 bag (`.mcap`), `.npy` or CSV.

    The file's name gives the format. IMU samples, frames and triggers may be connected where the
    format holds them. A killed run's file is readable up to its last second.
    """

    inputs = {
        "events": Events,
        "imu": Input(Imu, optional=True),
        "frames": Input(Picture, optional=True),
        "triggers": Input(Triggers, optional=True),
    }
    default_suffix = ".aedat4"

    path: Path | None = setting(None, "The file, in the run's folder. Default: `NODE.aedat4`.")

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        kind = writer_for(self.destination())
        if kind is Hdf5Writer:
            hdf5.library()
        for port in self.context.types:
            if port not in kind.holds:
                raise InputError(no_place_for(port, self.destination()), setting="path")
        return {}

    def start(self) -> None:
        super().start()
        if {"width", "height"} <= (facts := self.context.upstream["events"]).keys():
            self._writer = self.new_writer((facts["width"], facts["height"]))

    def on_packet(self, packet: Packet[Any]) -> None:
        if isinstance(events := packet.payload, Events):
            size = events.width, events.height
            self._writer = self._writer or self.new_writer(size)
            if size != self._writer.size:
                raise InputError("the sensor's size changed to {}×{}".format(*size))
        super().on_packet(packet)

    def new_writer(self, size: tuple[int, int]) -> Writer:
        return writer_for(self._path)(self._path, size, self.context.types.keys() - {"events"})


class BagSink(RosOutput, SlicedSink):
    """Writes a ROS 2 bag in MCAP, with the topics and messages that `ros.sink` would publish.

    It is meant for Foxglove, Rerun and `ros2 bag play`, and needs neither ROS nor an extra.
    """

    default_suffix = ".mcap"

    path: Path | None = setting(None, "The file, in the run's folder. Default: `NODE.mcap`.")

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        if self.destination().suffix != ".mcap":
            raise InputError("the bag is an MCAP file; end its name in .mcap", setting="path")
        return super().check(upstream)

    def start(self) -> None:
        super().start()
        self._writer = self.new_writer((0, 0))  # Each message of events gives the sensor's size.

    def new_writer(self, size: tuple[int, int]) -> Writer:
        return BagWriter(self._path, size, (), self.connected_topics())
