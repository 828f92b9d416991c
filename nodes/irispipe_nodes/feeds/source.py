"""The base of all live feeds: a receiving thread, a bounded buffer, and the count of losses."""

import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from itertools import chain, groupby
from time import perf_counter_ns
from typing import Any, ClassVar, Literal, TypeAlias

from irispipe import (
    Duration,
    Emit,
    Facts,
    Gap,
    InputError,
    InputFile,
    Progress,
    Source,
    Yields,
    setting,
)
from irispipe_nodes.dvs import restarts, selection
from irispipe_nodes.dvs.calibration import Calibration
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.imu import Imu
from irispipe_nodes.feeds.buffer import PACKET_EVENTS, Batch, FeedBuffer, Item
from irispipe_nodes.feeds.stream_clock import FeedProgress, StreamClock

Items: TypeAlias = Generator[Item | None, None, None]
WAIT_S = 0.05
"""The longest that `receive` may take to yield."""
TICK_S = 0.005
"""How often progress is sent in a silence."""
LAST_WINDOW_NS = 400_000_000
"""A feed that fails moves stream time on this far, so that the window it was filling closes."""
_WARNINGS = {
    "dropped": "{:,} events were dropped, because the pipeline fell behind by more than "
    "`buffer_events`. Speed it up, or make a later edge lossy.",
    "dropped_imu": "{:,} IMU samples were dropped.",
    "outside": selection.OUTSIDE,
    "strays": "{:,} events had a stray time, over a second away from those around them. All are "
    "kept.",
    "clock_restarts": "The sensor's clock restarted (times: {:,}). Later times were shifted, so "
    "that they go on rising.",
}


class LiveSource(Source):
    """A thread runs `receive` and never waits for the pipeline. What must be dropped is counted."""

    outputs: ClassVar[Mapping[str, Any]] = {"events": Events}
    blocking = live = True
    losses: ClassVar[Mapping[str, str]] = {}
    """Warnings for the results that `receive` counts."""

    buffer_events: int = setting(
        4_000_000, "Most events that wait for the pipeline. Past that, the oldest go.", ge=1
    )
    silence: Duration = setting(
        "100ms", "After this long with no event, stream time moves on by the host's clock."
    )
    disorder: Duration = setting("100us", "How far out of order events may be, and not be late.")
    time_base: Literal["sensor", "host"] = setting(
        "sensor", "Whose clock the times are on. Feeds on one host can share that host's."
    )
    calibration: InputFile | None = setting(None, "The camera's calibration file, to pass on.")

    _thread: threading.Thread | None = None
    _failure: Exception | None = None

    def receive(self) -> Items:
        """Yield what comes, or None after `WAIT_S`. Raise `ConnectionError` if the link breaks."""
        raise NotImplementedError

    def size(self) -> tuple[int, int] | None:
        """Return the sensor's size if it can be known before the run."""
        raise NotImplementedError

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        if self.speed != "max":
            raise InputError("a live feed comes at its own pace. Remove this.", setting="speed")
        facts = dict(zip(("width", "height"), self.size() or (), strict=False))
        lens = Calibration.read(self.calibration) if self.calibration else None
        return {**facts, **(lens.to_facts(lens.size) if lens else {})}

    def start(self) -> None:
        self._buffer, self._stop = FeedBuffer(self.buffer_events), threading.Event()
        self._clock = StreamClock(self.time_base == "host")
        self._progress = FeedProgress(self.disorder // 1000, self.silence // 1000)
        self.results.update(received=0, events=0, dropped=0, outside=0)
        self.results.update(dict.fromkeys(self.losses, 0))
        selection.compile_kernels()
        restarts.compile_kernels()

    def listen(self) -> None:
        """Begin to receive. Unless `start` calls this, it waits until all nodes are ready."""
        if self._thread is None:
            self._thread = threading.Thread(target=self._listen, name="irispipe feed", daemon=True)
            self._thread.start()

    def _listen(self) -> None:
        try:
            with closing(self.receive()) as items:
                for item in items:
                    self._accept(item, perf_counter_ns())
                    if self._stop.is_set():
                        break
            now_ns = perf_counter_ns()
            self._store(self._clock.flush(now_ns // 1000), now_ns)
        except Exception as error:  # `generate` raises it, after the buffered events.
            self._failure = error
            self._accept(Gap(), perf_counter_ns())
        finally:
            self._buffer.end()

    def _accept(self, item: Item | None, now_ns: int) -> None:
        clock, now_us = self._clock, now_ns // 1000
        if isinstance(item, Events):
            inside = selection.within_sensor(item)
            self.results["received"] += len(item)
            self.results["outside"] += len(item) - len(inside)
            if len(inside):
                self._store(clock.stamp(inside, now_us), now_ns)
        elif isinstance(item, Imu):
            if imu := clock.stamp_imu(item):
                self._buffer.put(Batch(imu, now_ns))
        elif item is None:
            self._store(clock.pause(now_us), now_ns)
        else:
            self._store(chain(clock.flush(now_us), [item]), now_ns)

    def _store(self, parts: Iterator[Events | Gap], now_ns: int) -> None:
        for part in parts:
            for piece in part.split(PACKET_EVENTS) if isinstance(part, Events) else [part]:
                self._buffer.put(Batch(piece, now_ns, self._clock.reached_us))

    def generate(self) -> Yields:
        self.listen()
        while (batches := self._buffer.take(TICK_S)) is not None:
            for kind, group in groupby(batches, lambda batch: type(batch.item)):
                yield Gap() if kind is Gap else self._merge(kind, list(group))
            if not batches:
                yield self._progress_at(perf_counter_ns())
        if self._failure:
            yield self._progress_at(perf_counter_ns() + self.silence + LAST_WINDOW_NS)
            raise self._failure

    def _progress_at(self, host_ns: int) -> Progress | None:
        t_us = self._progress.at(host_ns // 1000)
        return None if t_us is None else Progress(t_us * 1000)

    def _merge(self, kind: Any, batches: list[Batch]) -> Emit:
        payload = kind.merge([batch.item for batch in batches]) if batches[1:] else batches[0].item
        assert isinstance(payload, Events | Imu)
        _, t_ns = payload.span_ns() or (0, 0)
        host_us = batches[-1].received_ns // 1000
        self._progress.note(kind, min(t_ns // 1000, batches[-1].reached_us), host_us)
        # The runtime sets progress to the packet's time minus this.
        self.hold_ns = t_ns - 1000 * (self._progress.at(host_us) or 0)
        self.results["events"] += len(payload) if isinstance(payload, Events) else 0
        return Emit(payload, origin_ns=batches[0].received_ns)

    def _report_loss(self) -> None:
        self.context.report_loss(self.results["dropped"], self.results["received"])

    def close(self) -> None:
        if self._thread is None:
            return
        self._stop.set()
        self._thread.join()
        results, buffer, clock = self.results, self._buffer, self._clock
        drift = clock.to_host.drift
        results.update(
            dropped=buffer.dropped,
            dropped_imu=buffer.dropped_imu,
            left_over=results["received"] - results["events"] - results["outside"] - buffer.dropped,
            most_buffered=buffer.most_held,
            driver_delay_us=clock.delays_us(),
            drift_ppm=None if drift is None else drift * 1e6,
            steps_back=clock.steps_back,
            strays=clock.strays,
            clock_restarts=clock.restarts,
        )
        self._report_loss()
        for name, warning in {**_WARNINGS, **self.losses}.items():
            if results[name]:
                self.warn(warning.format(results[name]))
        if results["left_over"] > PACKET_EVENTS:  # Any stop cuts off the packet that is arriving.
            self.warn(f"The run ended {results['left_over']:,} events behind the sensor.")
        if not results["received"] and not self._failure:
            self.warn("No event came.")
