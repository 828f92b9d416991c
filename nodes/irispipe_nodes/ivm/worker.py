"""`ivm.worker`: windows of events in; rotation, heading, flow, depth and intensity out."""

from collections import deque
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from irispipe import (
    Emit,
    Facts,
    Input,
    InputError,
    InputFile,
    Node,
    Packet,
    Yields,
    freeze,
    setting,
)
from irispipe_nodes.cpa.resources import assess
from irispipe_nodes.dvs.calibration import Calibration
from irispipe_nodes.dvs.events import Bin
from irispipe_nodes.dvs.imu import Imu
from irispipe_nodes.ivm import pictures
from irispipe_nodes.ivm.frame_tracker import FrameTracker
from irispipe_nodes.ivm.geometry import check_fit, choose_pool, flow_basis, has_ray
from irispipe_nodes.ivm.metric import METRIC, ROTATION
from irispipe_nodes.ivm.model import Model
from irispipe_nodes.ivm.panorama.anchor import Anchor
from irispipe_nodes.ivm.paper import Axis, PaperModel
from irispipe_nodes.ivm.parallax.payloads import DepthMap, FlowField, Heading
from irispipe_nodes.ivm.pictures import PAINTERS
from irispipe_nodes.ivm.rotation import Integrator, Orientation, Rotation
from irispipe_nodes.ivm.timing import BRIEF_US
from irispipe_nodes.ivm.tracker import Tracker
from irispipe_nodes.picture import Picture

ASSUMED_FIELD_OF_VIEW = 60
SHORTEST_DENOISE_US = 1000
"""Behind `dvs.denoise` the error grows as its window shrinks, and passes 3°/s at half of this."""
_UNTRUSTED_WARNINGS = {
    "saturated": "In {} windows the events came at the even pace of a saturated bus. Their times "
    "may be late, so their rotation is not trusted.",
    "brief": "{} windows held too little motion for a speed, and are not trusted. Have the "
    f"binner start one every {BRIEF_US // 1000} ms or more.",
    "low": "In {} windows the motion spanned under half the view's height, as a passing object's "
    "would, so they are not trusted.",
    "flat": "In {} windows the camera seemed to travel before a flat scene, where that looks "
    "like a turn, so they are not trusted. A gyro can settle it.",
    "noisy": "In {} windows too few pixels had texture to fix the rotation within 3°/s, so they "
    "are not trusted. A gyro or longer windows can help.",
}
_TRAVEL_PORTS = frozenset({"heading", "flow_field", "depth_map", "depth", "panorama"})


class Worker(Node):
    """Infers a camera's rotation, its heading and its view, by interacting visual maps.

    Each window gives a rotation, to be used only if `trusted`, and whatever else is connected.
    `flow_field` and `depth_map` are arrays. `panorama` is one picture, at the end.
    `gyro` and `frames` are fused with the events, and `frames` alone will do without them.
    Without a calibration there is no rotation, and the pictures assume a 60° field of view.
    In virtual time, each instruction of the array takes a cycle of `service.clock`.
    """

    inputs = {
        "bins": Input(Bin, optional=True),
        "gyro": Input(Imu, optional=True),
        "frames": Input(Picture, optional=True),
    }
    outputs = {
        "rotation": Rotation,
        **dict.fromkeys(PAINTERS, Picture),
        "orientation": Orientation,
        "axis": Axis,
        "heading": Heading,
        "flow_field": FlowField,
        "depth_map": DepthMap,
        "depth": Picture,
        "panorama": Picture,
    }
    blocking = True
    network: ClassVar[Model | None] = None
    """A subclass's own relations, to run in place of the metric model's."""

    model: Literal["metric", "paper"] = setting(
        "metric", "The paper's own model gives `axis`, and no rotation or orientation."
    )
    calibration: InputFile | None = setting(
        None,
        "`fx fy cx cy k1 k2 p1 p2 k3`, or an OpenCV, Kalibr or ROS file. Default: the source's.",
    )
    camera: str | None = setting(None, "Which camera of the calibration, if it has several.")
    field_of_view: float | None = setting(
        None, "Horizontal, in degrees, in place of a calibration.", gt=0.05, lt=170
    )
    pool: int | None = setting(
        None, "Pixels each way in a cell of the maps. Default: for 100,000 cells at most.", ge=1
    )
    pictures_every: int = setting(1, "Make pictures of the first window and every n-th.", ge=1)

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        self._check_choices(set(upstream))
        facts = dict(upstream.get("bins", upstream.get("frames", {})))
        if "moves" in facts:
            self._check_moves(facts, upstream.get("frames", facts))
        if self.calibration:
            try:
                lens = Calibration.read(self.calibration, self.camera)
            except InputError as error:
                raise InputError(str(error), setting="calibration") from None
            facts |= lens.to_facts(lens.size)
        shown = facts | {"sensor": facts}
        if "width" in facts and "height" in facts:
            size = facts["width"], facts["height"]
            pool = choose_pool(*size, 1 if self.model == "paper" else self.pool)
            try:
                flow_basis(self._lens(facts, *size), *size)
            except InputError as error:
                place = self.calibration or "the source"
                raise InputError(f"{place}: {error}", setting="calibration") from None
            if pool > 1:
                shown |= {"width": size[0] // pool, "height": size[1] // pool}
                shown.pop("calibration", None)
        return shown

    def _check_choices(self, ports: set[str]) -> None:
        if "bins" not in ports and ports != {"frames"}:
            raise InputError("it needs windows from dvs.binner, or else frames and nothing more")
        if self.calibration and self.field_of_view:
            raise InputError("give this or `calibration`, not both", setting="field_of_view")
        if self.camera and not self.calibration:
            raise InputError("it chooses from `calibration`, which is not given", setting="camera")
        if self.model == "paper" and (ports != {"bins"} or self.pool):
            raise InputError("the paper's model takes events alone, unpooled", setting="model")

    def _check_moves(self, facts: Facts, frames: Facts) -> None:
        """Refuse a lens or frames that describe the sensor before a crop, flip or downsample."""
        first, sensor = f"dvs.{facts['moves'][0]}", facts["unmoved"]
        if self.calibration or (self.field_of_view and "crop" in facts["moves"]):
            raise InputError(
                f"the events were moved by {first}, so the sensor's own lens no longer fits them. "
                f"Give a calibration file to {first} instead, which adjusts it and passes it on.",
                setting="calibration" if self.calibration else "field_of_view",
            )
        if frames.get("moves") != facts["moves"]:
            raise InputError(f"the events were moved by {first}, but the frames were not")
        if not self.field_of_view and (lens := Calibration.from_facts(sensor)):
            check_fit(lens, sensor["width"], sensor["height"])

    def _lens(self, facts: Facts, width: int, height: int) -> Calibration:
        if not self.field_of_view and (lens := Calibration.from_facts(facts)):
            return lens
        degrees = self.field_of_view or ASSUMED_FIELD_OF_VIEW
        return Calibration.from_field_of_view(degrees, width, height)

    def start(self) -> None:
        facts, ports = self.context.facts["sensor"], self.context.upstream.keys()
        if self.model == "paper" and self.context.connected & {"rotation", "orientation"}:
            raise InputError("the paper's model has no speed or sign. Use its output `axis`.")
        if self.model == "metric" and "axis" in self.context.connected:
            raise InputError('`axis` comes from model = "paper". Use the output `rotation`.')
        self._calibrated = bool(self.field_of_view) or "calibration" in facts
        if not self._calibrated:
            self.warn(
                "No rotation is given, because turning pixels into angles needs the camera's "
                f"calibration. The pictures assume a {ASSUMED_FIELD_OF_VIEW}° field of view."
            )
        self.results.update(windows=0, **({"trusted": 0} if self.model == "metric" else {}))
        self._frames_alone, self._fusing = set(ports) == {"frames"}, len(ports) > 1
        if (self._frames_alone or self.model == "paper") and (
            asked := self.context.connected & _TRAVEL_PORTS
        ):
            raise InputError(f"`{min(asked)}` needs events and the metric model")
        self._anchor: Anchor | None = None
        self._begin_stream()
        self.maps: Any = None
        """The `Tracker`, `FrameTracker` or `PaperModel`, once the sensor's size is known."""
        if "width" in facts and "height" in facts:
            self._build(facts["width"], facts["height"])

    def _begin_stream(self) -> None:
        self._integrator, self._windows = Integrator(), 0
        self._waiting: deque[Bin | None] = deque()
        """Windows that wait for the other sensors' data to catch up. None marks a gap."""
        self._complete_ns = -(2**63)
        self._readings: list[Imu | Picture] = []

    def _build(self, width: int, height: int) -> None:
        if self.maps is not None:
            return
        sensor = self.context.facts["sensor"]
        lens = self._lens(sensor, width, height)
        if self.model == "paper":
            self.maps = PaperModel(lens, width, height)
        elif self._frames_alone:
            self.maps = FrameTracker(lens, width, height, pool=self.pool)
        else:
            ports = self.context.connected
            painting = ports & {"intensity", "gradient", "panorama"}
            model = METRIC if painting or "frames" in self.context.upstream else ROTATION
            # Without a lens there is no rotation to check, and only `flow` shows the free flow.
            alone = not self._calibrated and "flow" not in ports
            model, bus_hz = self.network or model, sensor.get("bus_hz")
            self.maps = Tracker(
                lens, width, height, pool=self.pool, model=model, alone=alone, bus_hz=bus_hz
            )
            if sensor.get("denoise_us", SHORTEST_DENOISE_US) < SHORTEST_DENOISE_US:
                self.maps.distorted = True
                self.warn(
                    "No rotation is trusted, because dvs.denoise has distorted the events' "
                    f"pattern. Give it a window of {SHORTEST_DENOISE_US // 1000} ms or more."
                )
            if ports & {"orientation", "panorama"} and self._calibrated:
                self._anchor = Anchor(lens, self.maps, "panorama" in ports)
        if left_out := 1 - has_ray(self.maps.basis).mean():
            self.warn(
                f"The calibration gives no ray for the outermost {100 * left_out:.2g}% of the "
                "picture, which is left out of the rotation."
            )
        arrays = [self.maps]
        if isinstance(self.maps, Tracker) and (ego := self.maps.egomotion):
            arrays += [ego.opening, ego.tracker]
        self._costs = [(a, assess(a.cpa.program).cycles) for a in arrays if self.context.virtual]
        """Each array, with the cycles of one run of its program."""

    def on_packet(self, packet: Packet[Bin | Imu | Picture]) -> Yields:
        payload = packet.payload
        if isinstance(payload, Bin):
            self._build(payload.counts.shape[1], payload.counts.shape[0])
            self._waiting.append(payload)
            yield from self._track(self._complete_ns if self._fusing else None)
        elif isinstance(payload, Picture) and self._frames_alone:
            self._build(payload.pixels.shape[1], payload.pixels.shape[0])
            if rotation := self.maps.track(payload):
                yield from self._report(rotation)
        else:
            self._readings.append(payload)

    def on_progress(self, t_ns: int) -> Yields:
        self._complete_ns = t_ns
        return self._track(t_ns)

    def on_gap(self, port: str) -> None:
        if port == "bins":
            self._waiting.append(None)

    def _track(self, until_ns: int | None) -> Yields:
        """Track the windows that end by this time, or all of them."""
        while self._waiting and self.maps is not None:
            if (window := self._waiting[0]) is None:
                self.maps.restart()
            elif until_ns is not None and window.t_end_us * 1000 > until_ns:
                return
            else:
                for reading in self._readings:
                    (self.maps.gyro if isinstance(reading, Imu) else self.maps.frames).add(reading)
                self._readings.clear()
                yield from self._report(self.maps.track(window))
            self._waiting.popleft()

    def _report(self, estimate: Rotation | Axis) -> Yields:
        pictures_due = self._windows % self.pictures_every == 0
        self._windows += 1
        self.results["windows"] += 1
        self.cycles = sum(array.runs * cycles for array, cycles in self._costs)
        if self._calibrated:
            yield estimate
            if isinstance(estimate, Rotation):
                self.results["trusted"] += estimate.trusted
                yield from self._report_orientation(estimate)
                if isinstance(self.maps, Tracker):
                    yield from self._report_travel(self.maps, estimate, pictures_due)
        for port, paint in PAINTERS.items():
            if pictures_due and port in self.context.connected:
                yield Emit(Picture(estimate.t_end_us, freeze(paint(self.maps, estimate))), port)

    def _report_orientation(self, rotation: Rotation) -> Yields:
        if self.context.connected & {"orientation", "panorama"}:
            anchor = self._anchor if self._anchor and not self.maps.parallax else None
            orientation = self._integrator.add(rotation, anchor.correct if anchor else None)
            self._last_us = orientation.t_us
            if "orientation" in self.context.connected:
                yield orientation

    def _report_travel(self, tracker: Tracker, rotation: Rotation, pictures_due: bool) -> Yields:
        ports, heading = self.context.connected, tracker.heading
        if "heading" in ports:
            yield heading
        if "flow_field" in ports:
            flow = freeze(tracker.flow(rotation) * tracker.pool)
            yield FlowField(rotation.t_start_us, rotation.t_end_us, flow, rotation.trusted)
        painting = "depth" in ports and pictures_due
        if tracker.egomotion and (painting or "depth_map" in ports):
            inverse = freeze(tracker.egomotion.depths.inverse_depth())
            if "depth_map" in ports:
                yield DepthMap(heading.t_end_us, inverse, heading.trusted)
            if painting:
                pixels = pictures.depth(inverse, heading.trusted)
                yield Emit(Picture(heading.t_end_us, freeze(pixels)), "depth")

    def _end_stream(self) -> Yields:
        yield from self._track(None)
        if self._anchor and (image := self._anchor.panorama()).size:
            yield Emit(Picture(self._last_us, freeze(pictures.panorama(image))), "panorama")

    def on_reset(self) -> Yields:
        yield from self._end_stream()
        if isinstance(self.maps, Tracker):
            if self._windows:
                self._report_fusion(self.maps)
            self.maps.reset()
        elif self.maps is not None:
            self.maps.restart()
        if self._anchor:
            self._anchor.restart()
        self._begin_stream()

    def on_end(self) -> Yields:
        yield from self._end_stream()
        windows, trusted = self.results["windows"], self.results.get("trusted")
        if self._calibrated and trusted is not None and 2 * trusted < windows:
            self.warn(
                f"Only {trusted:,} of {windows:,} rotations are trusted. IVM needs a camera that "
                "moves before a still, textured scene, and input with nothing lost."
            )
        if isinstance(self.maps, Tracker):
            if self._windows or not windows:
                self._report_fusion(self.maps)
            for reason, warning in _UNTRUSTED_WARNINGS.items():
                if self._calibrated and (count := self.maps.untrusted[reason]):
                    self.warn(warning.format(f"{count:,} of {windows:,}"))

    def _report_fusion(self, tracker: Tracker) -> None:
        gyro = tracker.gyro
        if "gyro" in self.context.upstream and self._calibrated:
            self.results["gyro_bias_rad_s"] = gyro.bias.tolist() if gyro.bias.any() else None
            if 4 * gyro.disagreed > gyro.agreed:
                self.warn(
                    f"The gyro disagreed with the events in {gyro.disagreed:,} windows. It must be "
                    "in rad/s, on the events' clock, with x right, y down and z forward."
                )
            elif not gyro.bias.any():
                self.warn(
                    "The gyro's bias is unknown: no trusted window without parallax had samples "
                    "throughout."
                )
        if "frames" in self.context.upstream:
            self.results["contrast_threshold"] = tracker.frames.threshold
