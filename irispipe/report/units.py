"""Formats figures for people to read. A missing figure is shown as a dash."""

import json
from typing import Any


def format_us(us: float | None) -> str:
    if us is None:
        return "-"
    power = sum(abs(us) >= 999.5 * 1000**step for step in range(2))
    return f"{format_number(us / 1000**power)} {('µs', 'ms', 's')[power]}"


def time_unit(longest_ns: float) -> tuple[str, int]:
    """Return the best unit for times up to `longest_ns`: its name, and its length in ns."""
    power = sum(longest_ns >= 1000**step for step in range(1, 4))
    return ("ns", "µs", "ms", "s")[power], 1000**power


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_number(value: float | None) -> str:
    """Give three significant digits, or all the digits of a larger whole number."""
    if value is None:
        return "-"
    return f"{value:.3g}" if abs(value) < 999 else f"{value:,.0f}"


def format_bytes(count: float | None) -> str:
    if count is None:
        return "-"
    power = sum(count >= 999.5 * 1000**step for step in range(4))
    return f"{format_number(count / 1000**power)} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def format_share(share: float | None) -> str:
    if share is None:
        return "-"
    if 0 < share < 0.0005:  # A few drops must not read as none.
        return "<0.1%"
    if 0.9995 <= share < 1:  # Nor must nearly all read as all.
        return ">99.9%"
    return f"{share:.0%}" if 0.0995 <= share < 0.99 or share >= 1 else f"{share:.1%}"


def format_value(value: Any) -> str:
    """Format a setting, a result or any other plain value."""
    if value is None:
        return "-"
    if isinstance(value, str):
        return value
    if type(value) is int:
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:,.6g}"
    if isinstance(value, list) and value and all(str(it).endswith(".") for it in value):
        return " ".join(value)  # They are sentences.
    return json.dumps(value, ensure_ascii=False)
