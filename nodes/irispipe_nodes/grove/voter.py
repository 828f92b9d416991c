"""The `grove.voter` node."""

from collections.abc import Mapping
from typing import Annotated, Any

import pydantic

from irispipe import Facts, InputError, InputFile, Node, Packet, Yields, setting
from irispipe_nodes.grove.model import DEFAULT_METHOD, Model
from irispipe_nodes.grove.stream import FrameReader
from irispipe_nodes.grove.verdicts import Verdicts
from irispipe_nodes.iris.firings import Firings
from irispipe_nodes.iris.sources import ClassNames, DataPath, load_dataset


class Recipe(pydantic.BaseModel):
    """How to train a model: the arguments of `irispipe grove train`."""

    data: DataPath
    method: str = DEFAULT_METHOD
    classes: ClassNames = []
    seed: pydantic.NonNegativeInt = 0
    ferns: int | None = None
    tests: int | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if unknown := [key for key in values if key not in cls.model_fields]:
            known = ", ".join(cls.model_fields)
            raise ValueError(f"unknown key {unknown[0]!r}. Choose from: {known}.")
        return values

    def train(self) -> Model:
        options = self.model_dump(exclude={"data", "classes"}, exclude_none=True)
        try:
            return Model.train(load_dataset(self.data, "train").select(self.classes), **options)
        except InputError as error:
            raise InputError(str(error), setting="model") from None


ModelSource = Annotated[
    Annotated[InputFile, pydantic.Tag("file")] | Annotated[Recipe, pydantic.Tag("recipe")],
    pydantic.Discriminator(lambda value: "recipe" if isinstance(value, Mapping) else "file"),
]


class Voter(Node):
    """Classifies each frame from the order of its firings, and says so as soon as it is certain.

    Every frame gets one verdict. It is marked incomplete if addresses were lost before it.
    """

    inputs = {"firings": Firings}
    outputs = {"verdicts": Verdicts}

    model: ModelSource = setting(
        doc="A file from `irispipe grove train`, or a table of that command's arguments to train "
        'before the run, such as { data = "builtin:shapes", seed = 1 }.'
    )

    def _load(self) -> Model:
        return self.model.train() if isinstance(self.model, Recipe) else Model.load(self.model)

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        model, sensor = self._load(), upstream.get("firings", {})
        if "width" in sensor and "height" in sensor:
            model.check_sensor(sensor["width"], sensor["height"])
        header = model.header
        classes = [list(category) for category in header.classes]
        return {"width": header.width, "height": header.height, "classes": classes}

    def start(self) -> None:
        model = self._load()
        self._reader = FrameReader(model)
        self.results.update(frames=0, incomplete=0, table_bytes=model.classifier.table_bytes)

    def on_packet(self, packet: Packet[Firings]) -> Yields:
        return self._send(self._reader.read(packet.payload))

    def on_gap(self, port: str) -> None:
        self._reader.note_gap()

    def on_end(self) -> Yields:
        yield from self._send(self._reader.end())
        if incomplete := self.results["incomplete"]:
            self.warn(f"{incomplete:,} frames lost addresses or were cut off: see `complete`")
        if self._reader.after_gap:
            self.warn("the end of the stream was lost; any frames in it have no verdict")
        if self._reader.stale:
            self.warn(f"{self._reader.stale:,} addresses came after their frame, and were ignored")

    def _send(self, verdicts: Verdicts | None) -> Yields:
        if verdicts:
            self.results["frames"] += len(verdicts)
            self.results["incomplete"] += verdicts.complete.tolist().count(False)
            yield verdicts
