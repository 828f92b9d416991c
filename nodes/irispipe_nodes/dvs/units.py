"""Settings are in nanoseconds, and events in microseconds."""

from irispipe import InputError


def whole_us(duration_ns: int, setting: str) -> int:
    """Return the named setting in microseconds."""
    if duration_ns % 1000 or not duration_ns:
        raise InputError("must be a whole number of microseconds, at least 1", setting=setting)
    return duration_ns // 1000
