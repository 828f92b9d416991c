"""`ivm.worker`: windows of events in; rotation, intensity, flow and gradient out."""

from collections.abc import Mapping

from irispipe import Emit, Facts, InputError, InputFile, Node, Packet, Yields, freeze, setting
from irispipe_nodes.dvs.calibration import Calibration
from irispipe_nodes.dvs.events import Bin
from irispipe_nodes.ivm.geometry import check_size, flow_basis
from irispipe_nodes.ivm.pictures import PAINTERS
from irispipe_nodes.ivm.rotation import Rotation
from irispipe_nodes.ivm.tracker import Tracker
from irispipe_nodes.picture import Picture

ASSUMED_FIELD_OF_VIEW = 60


class Worker(Node):
    """Infers a camera's rotation and its view from events alone, by interacting visual maps.

    Each window gives a rotation, to be used only if `trusted`, and the pictures that are connected.
    Without a calibration there is no rotation, and the pictures assume a 60° field of view.
    """

    inputs = {"bins": Bin}
    outputs = {"rotation": Rotation, **dict.fromkeys(PAINTERS, Picture)}
    blocking = True

    calibration: InputFile | None = setting(
        None, "A file of `fx fy cx cy k1 k2 p1 p2 k3`. Default: the source's own, if it has one."
    )
    pictures_every: int = setting(1, "Make pictures of the first window and every n-th.", ge=1)

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        facts = dict(upstream.get("bins", {}))
        sized = "width" in facts and "height" in facts
        if sized:
            check_size(facts["width"], facts["height"])
        try:
            lens = Calibration.read(self.calibration) if self.calibration else None
        except InputError as error:
            raise InputError(str(error), setting="calibration") from None
        if lens := lens or Calibration.from_facts(facts):
            facts |= lens.to_facts()
            if sized:
                self._check_fit(lens, facts["width"], facts["height"])
        return facts

    def _check_fit(self, lens: Calibration, width: int, height: int) -> None:
        try:
            flow_basis(lens, width, height)
        except InputError as error:
            place = self.calibration or "the source"
            raise InputError(f"{place}: {error}", setting="calibration") from None

    def start(self) -> None:
        facts = self.context.facts
        self.results.update(windows=0, trusted=0)
        self._lens = Calibration.from_facts(facts)
        if self._lens is None:
            self.warn(
                "No rotation is given, because turning pixels into angles needs the camera's "
                f"calibration. The pictures assume a {ASSUMED_FIELD_OF_VIEW}° field of view."
            )
        self._tracker: Tracker | None = None
        if "width" in facts and "height" in facts:
            self._tracker_for(facts["width"], facts["height"])

    def _tracker_for(self, width: int, height: int) -> Tracker:
        if self._tracker is None:
            lens = self._lens or Calibration.from_field_of_view(
                ASSUMED_FIELD_OF_VIEW, width, height
            )
            self._tracker = Tracker(lens, width, height)
        return self._tracker

    def on_packet(self, packet: Packet[Bin]) -> Yields:
        window = packet.payload
        tracker = self._tracker_for(window.events.width, window.events.height)
        rotation = tracker.track(window)
        pictures_due = self.results["windows"] % self.pictures_every == 0
        self.results["windows"] += 1
        if self._lens is not None:
            self.results["trusted"] += rotation.trusted
            yield rotation
        for port, paint in PAINTERS.items():
            if pictures_due and port in self.context.connected:
                yield Emit(Picture(window.t_end_us, freeze(paint(tracker, rotation))), port)

    def on_gap(self, port: str) -> None:
        if self._tracker is not None:
            self._tracker.restart()

    def on_end(self) -> None:
        windows, trusted = self.results["windows"], self.results["trusted"]
        if self._lens is not None and 2 * trusted < windows:
            self.warn(
                f"Only {trusted:,} of {windows:,} rotations are trusted. IVM needs a camera that "
                "turns before a still, textured scene, and input with nothing lost."
            )
