"""The `grove.scorer` node."""

from collections import deque
from collections.abc import Mapping

import numpy as np

from irispipe import Facts, InputError, Node, Packet, Yields, freeze
from irispipe_nodes.datasets.dataset import Category, list_names
from irispipe_nodes.grove.verdicts import Scores
from irispipe_nodes.iris.firings import Labels
from irispipe_nodes.iris.verdicts import NO_LABEL, Verdicts


def match_classes(known: list[Category], shown: list[Category]) -> dict[int, int]:
    """Return the model's number for each class of the data that it knows, by the data's number."""
    # A name outranks a number: class 0 of the shapes is not class 0 of CIFAR-10.
    named = all(len(category.names) > 1 for category in (*known, *shown))
    numbers = {name: number for number, names in known for name in names[: 1 if named else None]}
    matches = {
        number: numbers[name] for number, names in shown for name in names if name in numbers
    }
    if not matches:
        raise InputError(
            f"the model knows the classes {list_names(known)}, but the data has "
            f"{list_names(shown)}. Label the data as the training data was, or train on its like."
        )
    return matches


class Scorer(Node):
    """Joins verdicts with the emitter's labels, and reports accuracy and the share of pixels read.

    A frame whose verdict is incomplete, or never comes, counts as wrong. To study loss on the
    bus, `accuracy_with_incomplete` credits a right label however much of its frame was lost.
    """

    inputs = {"verdicts": Verdicts, "labels": Labels}
    outputs = {"scores": Scores}
    in_time_order = False  # Rows are joined by frame number, so neither input need wait.

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        _match(upstream)
        return upstream["verdicts"]

    def start(self) -> None:
        self._matches = _match(self.context.upstream)
        trained, shown = (
            set(self.context.upstream[port].get("fingerprints", ())) for port in self.inputs
        )
        if trained & shown:
            self.warn(
                "the model was trained on images of this data, so the accuracy is too high. Test "
                "on other images: a folder may hold `train` and `test` folders."
            )
        self._waiting: deque[Verdicts] = deque()
        self._truth: dict[int, int] = {}
        self._newest_label = -1
        # A verdict is right if it names the true class, and correct if it is also complete.
        self._frames = self._complete = self._right = self._correct = 0
        self._read = self._unlabelled = 0

    def on_packet(self, packet: Packet[Verdicts | Labels]) -> Yields:
        rows = packet.payload
        if not rows:
            return
        if isinstance(rows, Labels):
            self._truth.update(zip(rows.frame.tolist(), rows.label.tolist(), strict=True))
            self._newest_label = rows.frame.item(-1)
            self._frames += len(rows)
        else:
            self._waiting.append(rows)
        while self._waiting and self._waiting[0].frame.item(-1) <= self._newest_label:
            yield from self._score(self._waiting.popleft())

    def _score(self, verdicts: Verdicts) -> Yields:
        labelled = [frame in self._truth for frame in verdicts.frame.tolist()]
        if not all(labelled):
            self._unlabelled += labelled.count(False)
            verdicts = verdicts[np.array(labelled)]
        truth = [self._truth.pop(frame) for frame in verdicts.frame.tolist()]
        wanted = truth if self._matches is None else [self._matches.get(t) for t in truth]
        if None in wanted:
            self.warn("some frames are of classes that the model doesn't know; they count as wrong")
        right = (verdicts.label == np.array(wanted)) & (verdicts.label != NO_LABEL)
        correct = verdicts.complete & right
        self._right += int(np.count_nonzero(right))
        self._complete += int(np.count_nonzero(verdicts.complete))
        self._correct += int(np.count_nonzero(correct))
        self._read += int(verdicts.addresses_read @ verdicts.complete)
        if truth:
            yield Scores(
                **verdicts.columns(), truth=freeze(np.array(truth)), correct=freeze(correct)
            )

    def on_end(self) -> Yields:
        while self._waiting:
            yield from self._score(self._waiting.popleft())
        sensor = self.context.upstream["verdicts"]
        offered = self._complete * sensor.get("width", 0) * sensor.get("height", 0)
        incomplete = self._frames - self._complete
        self.results.update(
            accuracy=self._correct / self._frames if self._frames else None,
            accuracy_with_incomplete=self._right / self._frames if self._frames else None,
            pixels_read=self._read / offered if offered else None,
            frames=self._frames,
            correct=self._correct,
            incomplete=incomplete,
        )
        if incomplete:
            self.warn(
                f"{incomplete:,} frames have no complete verdict, and count as wrong in `accuracy`"
            )
        if self._unlabelled:
            self.warn(f"{self._unlabelled:,} verdicts have no label, and are left out")


def _match(upstream: Mapping[str, Facts]) -> dict[int, int] | None:
    """Match the inputs' classes. Return None if either lists none, to compare plain numbers."""
    known, shown = (
        [Category(*entry) for entry in upstream[port].get("classes", [])]
        for port in ("verdicts", "labels")
    )
    return match_classes(known, shown) if known and shown else None
