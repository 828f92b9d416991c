"""Sums the time that the hardware after the sensor spends on frames, which caps the frame rate."""


class Occupancy:
    """A frame's time runs from its start, or the previous verdict if later, to its own verdict."""

    def __init__(self) -> None:
        self.total_ns = 0
        self._verdict_ns = -(2**62)

    def add(self, start_ns: int, verdict_ns: int) -> int:
        """Count the next frame, and return its time."""
        taken_ns = max(verdict_ns - max(start_ns, self._verdict_ns), 0)
        self._verdict_ns = max(self._verdict_ns, verdict_ns)
        self.total_ns += taken_ns
        return taken_ns

    def frames_per_s(self, frames: int, sensor_ns: int) -> float:
        """Return the rate that both the hardware and a sensor that took `sensor_ns` can keep up."""
        return 1e9 * frames / max(sensor_ns, self.total_ns, 1)
