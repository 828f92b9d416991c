"""Playing a recording: an excerpt, in laps, with its IMU samples, frames and triggers in step."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from irispipe import Emit, Gap, InputError, Progress, freeze
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.formats.decoder import LATEST_US, Side
from irispipe_nodes.dvs.playing.excerpt import FOREVER, Excerpt
from irispipe_nodes.dvs.playing.pacing import paced
from irispipe_nodes.dvs.playing.tracks import ENDED, Track, key_of
from irispipe_nodes.dvs.recording import Recording
from irispipe_nodes.dvs.restarts import NEVER, Kind, Piece, Times

Part = Events | Side | Emit | Gap | Progress
"""Data with a stray time comes in an `Emit`, so that it moves neither progress nor the pace."""
LONGEST_WAIT_S = 600
_UNPACED_TICK_US = 100_000


class Playback:
    """Yields what a source sends. `hold_ns` is how far progress must stay behind the last part."""

    def __init__(
        self, recording: Recording, sides: Iterable[str], excerpt: Excerpt, pace: float | None
    ) -> None:
        self.hold_ns = self.lag_us = self.laps_done = 0
        self._recording, self._sides = recording, sorted(sides)
        self._excerpt, self._pace = excerpt, pace
        self._tick_us = max(round(1000 * pace), 1) if pace else _UNPACED_TICK_US
        self._now_us: int | None = None
        self._era = 0
        """How many clock restarts come before the events that are being sent."""

    def play(self, packet_size: int, laps: int | None) -> Generator[Part]:
        """Each lap follows on from the last, so time keeps rising. None means no end."""
        shift_us, excerpt = 0, self._excerpt
        for self.laps_done in count() if laps is None else range(laps):
            yield from self._lap(packet_size, shift_us, clipped=laps != 1)
            if not excerpt.started:
                return
            shift_us += excerpt.until_us - excerpt.from_us
            if abs(excerpt.until_us + shift_us) >= LATEST_US:
                return

    def _lap(self, size: int, shift_us: int, clipped: bool) -> Iterator[Part]:
        packets = self._events(size, shift_us)
        if self._sides or self._pace:
            return self._interleave(paced(packets, self._pace, 0), shift_us, clipped)
        return packets

    def _interleave(
        self, parts: Iterator[Events | Emit | Gap | Progress], shift_us: int, clipped: bool
    ) -> Iterator[Part]:
        tracks: list[Track] | None = None
        for part in parts:
            if self._sides and isinstance(part, Events | Progress):
                first_ns, last_ns = (
                    (part.t_ns, part.t_ns)
                    if isinstance(part, Progress)
                    else part.span_ns() or (0, 0)
                )
                tracks = tracks or self._tracks(shift_us, clipped)
                until = key_of(self._era, last_ns // 1000)
                yield from self._beside(tracks, until, first_ns // 1000 - self.lag_us)
                self.hold_ns = 1000 * self.lag_us
            if isinstance(part, Progress):
                part = replace(part, t_ns=part.t_ns - self.hold_ns)
            yield part
        excerpt = self._excerpt
        if tracks and clipped:
            end_us = excerpt.until_us + shift_us
            until = key_of(excerpt.last_era, end_us - 1)
            yield from self._beside(tracks, until, end_us - self.lag_us)
        elif self._sides and not clipped:
            endless = excerpt.end_us is None
            until = ENDED - 1 if endless else key_of(excerpt.last_era, excerpt.limit_us - 1)
            yield from self._beside(tracks or self._tracks(shift_us, clipped), until, FOREVER)

    def _tracks(self, shift_us: int, clipped: bool) -> list[Track]:
        excerpt, decoder = self._excerpt, self._recording.decoder
        start = key_of(excerpt.first_era, excerpt.from_us) if clipped or excerpt.start_us else NEVER
        tracks = [Track(self._recording.side(name), start, shift_us) for name in self._sides]
        if problem := decoder.warnings.get("clocks"):
            raise decoder.refuse(f"{problem} Leave that output unconnected, or correct the times.")
        return tracks

    def _events(self, size: int, shift_us: int) -> Iterator[Events | Emit | Gap | Progress]:
        """Stay a block behind the reader, so that disorder is known before progress passes it."""
        for block in _delayed(filter(None, self._excerpt.select(self._recording.pieces()))):
            self.lag_us = max(self.lag_us, self._recording.seen.lag_us)
            self.hold_ns = 1000 * self.lag_us
            for run, events in block:
                if run.kind is Kind.GAP:
                    yield Gap()
                    continue
                restarted, self._era = run.era != self._era, run.era
                if restarted and self._pace:
                    t_us = events.t.item(0) if run.kind is Kind.STEADY else run.newest_us
                    yield Progress(1000 * (t_us + shift_us), restart=True)
                if shift_us:
                    events = replace(events, t=freeze(events.t + shift_us))
                parts = -(-len(events) // size)
                packets = events.split(-(-len(events) // parts))
                if run.kind is Kind.STEADY:
                    if self._pace:
                        self._check_wait(events.t)
                    yield from packets
                else:
                    clock_ns = 1000 * (run.newest_us + shift_us)
                    yield from (Emit(packet, t_ns=clock_ns) for packet in packets)

    def _beside(self, tracks: list[Track], until: int, events_us: int) -> Iterator[Side | Emit]:
        """Send what is due by the key `until`, in order. No event before `events_us` is unsent."""
        while (head := min(track.key for track in tracks)) <= until:
            floor_us = min(events_us, *(track.t_us for track in tracks))
            for track in tracks:
                if taken := track.take(min(head + self._tick_us - 1, until)):
                    if events_us == FOREVER:
                        self._check_wait(np.array([taken.first_us]))
                    else:
                        refuse_long_wait(self._recording, events_us - taken.first_us, self._pace)
                    self.hold_ns = 1000 * max(taken.last_us - floor_us, 0)
                    yield taken.item

    def _check_wait(self, t: Times) -> None:
        steps = np.diff(t, prepend=t[0] if self._now_us is None else self._now_us)
        refuse_long_wait(self._recording, int(steps.max()), self._pace)
        self._now_us = int(t[-1])


def refuse_long_wait(recording: Recording, step_us: int, pace: float | None) -> None:
    if pace and step_us / 1e6 / pace > LONGEST_WAIT_S:
        raise InputError(
            f"time jumps ahead by {step_us / 1e6:,.0f} s in {recording.path}, and playing it "
            'would wait that out. Set `speed` to "max", or correct the times.',
            setting="speed",
        )


def _delayed(blocks: Iterator[list[Piece]]) -> Iterator[list[Piece]]:
    if (held := next(blocks, None)) is not None:
        for block in blocks:
            yield held
            held = block
        yield held
