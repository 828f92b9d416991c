"""Decodes the events on one topic of a bag, and finds lost messages and long pauses."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.dvs.formats.binary import batches
from irispipe_nodes.dvs.formats.decoder import BLOCK_EVENTS, AuxData, Block, Decoder
from irispipe_nodes.dvs.formats.prophesee.evt_kernels import TIME_HIGH, TIME_LOW
from irispipe_nodes.dvs.formats.prophesee.evt_stream import EvtStream
from irispipe_nodes.dvs.formats.ros import messages as parse
from irispipe_nodes.dvs.formats.ros.host_clock import MessageTimes

_PAUSE_US = 2_000_000
"""After a longer pause, the host's clock counts the wraps. EVT 3 shows them only for up to 4 s."""
_HIGH_US = 2**12


class _ReceivedMessage(NamedTuple):
    message: parse.EventMessage
    share_done: float
    after_loss: bool
    pause_us: int
    """The host's time since the end of the message before, if that is long. Otherwise 0."""


class EventTopic:
    """`read` starts a pass over its messages, and yields each with the share of the bag read."""

    def __init__(
        self,
        decoder: Decoder,
        read: Callable[[], Iterator[tuple[parse.EventMessage, float]]],
        cdr: bool,
    ) -> None:
        self._decoder, self._read, self._cdr = decoder, read, cdr
        self.first = next((message for message, _ in read()), None)
        self.encoding = self.first.encoding if self.first else ""

    def blocks(self) -> Iterator[Block]:
        stream = EvtStream("evt3")
        for batch in self._batches():
            self._decoder.gaps += batch[0].after_loss
            if self.encoding == "evt3":
                for words in _words(stream, batch):
                    yield from (block for block, _ in stream.decode(words, batch[-1].share_done))
            else:
                yield self._unpacked(batch)
        # A sensor's stream is cut into messages anywhere, so one may end in mid-event.
        faults = {kind: text for kind, text in stream.faults().items() if kind != "cut"}
        self._decoder.warnings |= faults

    def triggers(self) -> Iterator[AuxData | int]:
        stream = EvtStream("evt3")
        for batch in self._batches():
            for words in _words(stream, batch):
                yield from stream.triggers(words)

    def stamps(self) -> Iterator[MessageTimes]:
        """Yield the times of each message that has one on the sensor's clock."""
        stream = EvtStream("evt3")
        for arrival in self._arrivals():
            if self.encoding != "evt3":
                if len(t := self._unpacked([arrival]).t):
                    yield MessageTimes(arrival.message.stamp_us, t.item(0), t.item(-1))
                continue
            for words in _words(stream, [arrival]):
                lows = np.flatnonzero(words >> 12 == TIME_LOW)
                timed = lows.item(0) + 1 if len(lows) else len(words)
                first_us, last_us = stream.skip(words[:timed]), stream.skip(words[timed:])
            if len(lows) and first_us is not None and last_us is not None:
                yield MessageTimes(arrival.message.stamp_us, first_us, last_us)

    def _unpacked(self, batch: list[_ReceivedMessage]) -> Block:
        messages = [arrival.message for arrival in batch]
        if self.encoding == "mono":
            return parse.mono_events(messages, batch[-1].share_done)
        return parse.array_events(messages, self._cdr, batch[-1].share_done)

    def _batches(self) -> Iterator[list[_ReceivedMessage]]:
        """Group messages, so that a loss or a pause always starts a new batch."""
        enough = (2 if self.encoding == "evt3" else 12) * BLOCK_EVENTS - 2**14
        for batch in batches(self._arrivals(), lambda each: len(each.message.data), enough):
            start = 0
            for stop, arrival in enumerate(batch[1:], 1):
                if arrival.after_loss or arrival.pause_us:
                    yield batch[start:stop]
                    start = stop
            yield batch[start:]

    def _arrivals(self) -> Iterator[_ReceivedMessage]:
        before, lost = None, 0
        for message, share_done in self._read():
            missing = pause_us = 0
            if before and before.number is not None and message.number is not None:
                missing = max(message.number - before.number - 1, 0)
            if missing:
                lost += missing
                self._decoder.warnings["lost"] = (
                    f"{lost:,} messages of events never reached the bag, going by their sequence "
                    "numbers."
                )
            long_step = before and message.stamp_us - before.stamp_us > _PAUSE_US
            if before and long_step and self.encoding == "evt3":
                pause_us = max(message.stamp_us - before.stamp_us - _length_us(before), 0)
            yield _ReceivedMessage(message, share_done, missing > 0, pause_us)
            before = message


def _length_us(message: parse.EventMessage) -> int:
    """Return the time that a message of EVT 3 spans."""
    words = np.frombuffer(message.data, "<u2")
    steps = np.diff(words[words >> 12 == TIME_HIGH]) & 0xFFF
    return _HIGH_US * int(steps[steps < 0xFF0].sum())  # The rest are slight steps back.


def _words(stream: EvtStream, batch: list[_ReceivedMessage]) -> Iterator[NDArray[np.uint16]]:
    """Yield a batch's words. After a pause, correct `stream` just before the first TIME_HIGH."""
    words, first = np.frombuffer(b"".join(each.message.data for each in batch), "<u2"), batch[0]
    if first.pause_us and len(highs := np.flatnonzero(words >> 12 == TIME_HIGH)):
        yield words[: highs[0]]
        words = words[highs[0] :]
        stream.resume(int(words[0]), first.pause_us, first.after_loss)
    yield words
