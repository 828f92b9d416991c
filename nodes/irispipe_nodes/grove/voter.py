"""The `grove.voter` node."""

from collections.abc import Callable, Mapping
from typing import Annotated, TypeVar

import pydantic

from irispipe import Emit, Facts, InputError, InputFile, Node, Packet, Service, Yields, setting
from irispipe_nodes.grove.model import Model, plan_training
from irispipe_nodes.grove.processor import VoterProcessor
from irispipe_nodes.grove.stream import FrameReader
from irispipe_nodes.iris.firings import Firings
from irispipe_nodes.iris.sources import ClassNames, DataPath, Size, load_selection
from irispipe_nodes.iris.verdicts import Verdicts

T = TypeVar("T")


class Recipe(pydantic.BaseModel, extra="allow"):
    """How to train a model: the arguments of `irispipe grove train`."""

    data: DataPath
    size: Size | None = None
    classes: ClassNames = []

    def apply(self, step: Callable[..., T]) -> T:
        """Call `plan_training` or `Model.train` with these arguments."""
        try:
            data = load_selection(self.data, "train", self.classes, self.size)
            return step(data, **self.model_extra or {})
        except InputError as error:
            raise InputError(str(error), setting="model") from None


ModelSource = Annotated[
    Annotated[InputFile, pydantic.Tag("file")] | Annotated[Recipe, pydantic.Tag("recipe")],
    pydantic.Discriminator(lambda value: "recipe" if isinstance(value, Mapping) else "file"),
]


class Voter(Node):
    """Classifies each frame from the order of its firings, and says so as soon as it is decided.

    Every frame gets one verdict. It is marked incomplete if addresses were lost before it, on
    an edge or on the modelled bus, but not if the frame is cut short after it, as by early reset.
    It counts its cycles, so in virtual time `service = { clock = "48MHz" }` is its processor,
    whose time delays each verdict.
    """

    inputs = {"firings": Firings}
    outputs = {"verdicts": Verdicts}

    model: ModelSource = setting(
        doc="A file from `irispipe grove train`, or a table of that command's arguments to train "
        'before the run, such as { data = "builtin:shapes", method = "paper" }.'
    )
    service: Service = setting("0s", 'Its processor in virtual time, such as { clock = "48MHz" }.')

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        source, sensor = self.model, upstream.get("firings", {})
        if isinstance(source, Recipe):
            header = source.apply(plan_training)
        else:
            header = Model.load(source).header
        if "width" in sensor and "height" in sensor:
            header.check_sensor(sensor["width"], sensor["height"])
        classes = [list(category) for category in header.classes]
        trained = {"classes": classes, "fingerprints": header.fingerprints}
        return {"width": header.width, "height": header.height, **trained}

    def start(self) -> None:
        source = self.model
        model = source.apply(Model.train) if isinstance(source, Recipe) else Model.load(source)
        processor = None
        if self.context.virtual and self.service != Service():
            processor = VoterProcessor(self.service, self.context.name, model.classifier.cycles)
            self.context.stamps_service = True
        self._reader = FrameReader(model, processor)
        self.results.update(frames=0, incomplete=0, cycles=0, **model.costs._asdict())

    def on_packet(self, packet: Packet[Firings]) -> Yields:
        verdicts = self._reader.read(packet.payload)
        self.cycles = self.results["cycles"] = self._reader.cycles
        return self._send(verdicts)

    def on_gap(self, port: str) -> None:
        self._reader.note_gap()

    def on_end(self) -> Yields:
        yield from self._send(self._reader.end())
        self.results["stale_addresses"] = self._reader.stale
        if incomplete := self.results["incomplete"]:
            self.warn(f"{incomplete:,} frames lost addresses or were cut off: see `complete`")
        if self._reader.after_gap:
            self.warn("the end of the stream was lost; any frames in it have no verdict")
        if self._reader.stale and incomplete:  # They matter only if a frame lacked them.
            self.warn(f"{self._reader.stale:,} addresses came after their frame, and were ignored")

    def _send(self, verdicts: Verdicts | None) -> Yields:
        if verdicts:
            self.results["frames"] += len(verdicts)
            self.results["incomplete"] += verdicts.complete.tolist().count(False)
            yield Emit(verdicts, covers_ns=self._reader.covers_ns)
