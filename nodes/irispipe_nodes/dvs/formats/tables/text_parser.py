"""Parses rows of decimal numbers straight into integers, so that no float rounds them."""

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.jit.kernels import inlined, kernel

Bytes = NDArray[np.uint8]
FINE, NOT_A_NUMBER, TOO_FEW, TOO_MANY, NOT_WHOLE = range(5)
"""Why parsing stopped."""
SKIPPED, POLARITY, LINE = -1, 3, 4
"""Indices into the table of results, after t, x and y. A SKIPPED cell is not stored."""
HUGE = 2**63 - 1
"""Stands for any number that overflows."""
_LF, _CR, _TAB, _SPACE, _QUOTE, _HASH, _PERCENT, _SLASH = b'\n\r\t "#%/'
_ZERO, _PLUS, _MINUS, _POINT, _COMMA, _E = b"0+-.,e"
_TRUE, _FALSE, _ON, _OFF = (int.from_bytes(word) for word in (b"true", b"false", b"on", b"off"))
_POWERS = 10 ** np.arange(19)
_ONE = np.uint64(1)  # Positions are unsigned, which spares numba's test for negative indices.


@kernel
def parse_rows(
    text: Bytes, separator: int, roles: NDArray[np.int64], digits: int, table: NDArray[np.int64]
) -> tuple[int, int, int, int]:
    """Fill `table` with t × 10^digits, x, y, p and the line's number from 0, one column a row.

    `text` must end with a line feed, and `table` have room for a row per 8 bytes of it. `roles`
    gives each cell's index in `table`, or SKIPPED. Blank lines and comments are skipped.
    Returns the rows filled, the lines passed, why it stopped and at which cell.
    """
    if not len(text) or text[-1] != _LF or table.shape[1] <= len(text) // 8:
        raise ValueError("the text must end with a line feed, and fit the table")
    return _rows(text, separator, roles, digits, table)


@inlined
def _rows(
    text: Bytes, separator: int, roles: NDArray[np.int64], digits: int, table: NDArray[np.int64]
) -> tuple[int, int, int, int]:
    at, rows, lines = np.uint64(0), 0, 0
    while at < np.uint64(len(text)):
        end = _plain_row(text, at, separator, roles, digits, table, rows)
        if end:
            table[LINE, rows] = lines
            at, rows, lines = end, rows + 1, lines + 1
            continue
        cell, filled, gap = 0, 0, -1  # `gap` is the first empty cell that needs a value.
        while True:
            quoted = False
            if text[at] < _ZERO or text[at] > _ZERO + 9:
                at = _skip_blanks(text, at, separator)
                quoted = text[at] == _QUOTE
                if quoted:
                    at = _skip_blanks(text, at + _ONE, _SPACE)
                elif _ends_row(text, at):
                    break
            role = roles[cell] if cell < len(roles) else SKIPPED
            if text[at] == (_QUOTE if quoted else separator):
                gap = cell if gap < 0 and role != SKIPPED else gap
            elif cell >= len(roles):
                return rows, lines, TOO_MANY, cell
            elif role == SKIPPED:
                at = _skip_cell(text, at, separator, quoted)
            else:
                mark = _COMMA if quoted or separator != _COMMA else _POINT
                at, value, status = _number(text, at, mark, digits if role == 0 else 0)
                if status == NOT_A_NUMBER and role == POLARITY:
                    at, value, status = _word(text, at)
                if status == NOT_A_NUMBER or (status == NOT_WHOLE and role == POLARITY):
                    return rows, lines, status, cell
                table[role, rows] = value
                filled += 1
            if quoted:
                at = _skip_blanks(text, at, _SPACE)
                if text[at] != _QUOTE:
                    return rows, lines, NOT_A_NUMBER, cell
                at += _ONE
            if text[at] == separator:
                at += _ONE
            elif text[at] == _LF:
                break
            else:
                end, at = at, _skip_blanks(text, at, separator)
                if text[at] == separator:
                    at += _ONE
                elif not _ends_row(text, at) and (separator != _SPACE or at == end):
                    return rows, lines, NOT_A_NUMBER, cell
            cell += 1
        if filled == 4:
            table[LINE, rows] = lines
            rows += 1
        elif filled:
            return rows, lines, TOO_FEW if gap < 0 else NOT_A_NUMBER, gap
        while text[at] != _LF and text[at] != _CR:
            at += _ONE
        at += _ONE + np.uint64(text[at] == _CR and text[at + _ONE] == _LF)
        lines += 1
    return rows, lines, FINE, 0


@inlined
def _plain_row(
    text: Bytes,
    at: np.uint64,
    separator: int,
    roles: NDArray[np.int64],
    digits: int,
    table: NDArray[np.int64],
    row: int,
) -> np.uint64:
    """The fast path: bare numbers and single separators. Returns the next line's start, or 0."""
    for cell in range(len(roles)):
        role, start, value = roles[cell], at, 0
        scaled = role == 0 and digits != 0
        while not scaled and np.uint8(text[at] - _ZERO) <= 9:
            value = 10 * value + int(text[at]) - _ZERO
            at += _ONE
        if at == start or at - start > np.uint64(18) or text[at] == _POINT:
            at, value, status = _number(text, start, _POINT, digits if role == 0 else 0)
            if status == NOT_A_NUMBER or (status == NOT_WHOLE and role == POLARITY):
                break
        if role != SKIPPED:
            table[np.uint64(role), np.uint64(row)] = value
        if cell == len(roles) - 1:
            at += np.uint64(text[at] == _CR)
            return at + _ONE if text[at] == _LF else np.uint64(0)
        if text[at] != separator:
            break
        at += _ONE
    return np.uint64(0)


@inlined
def _ends_row(text: Bytes, at: np.uint64) -> bool:
    byte = text[at]
    if byte == _SLASH:
        return bool(text[at + _ONE] == _SLASH)
    if byte == _HASH and ord("A") <= text[at + _ONE] <= ord("Z"):
        # A spreadsheet's #N/A or #VALUE! starts no comment.
        third = text[at + _ONE + _ONE]
        return not (third == _SLASH or ord("A") <= third <= ord("Z"))
    return byte in (_LF, _CR, _HASH, _PERCENT)


@inlined
def _skip_blanks(text: Bytes, at: np.uint64, separator: int) -> np.uint64:
    while text[at] == _SPACE or (text[at] == _TAB and separator != _TAB):
        at += _ONE
    return at


@inlined
def _skip_cell(text: Bytes, at: np.uint64, separator: int, quoted: bool) -> np.uint64:
    end = _QUOTE if quoted else separator
    while text[at] != _LF and text[at] != _CR:
        if quoted and text[at] == _QUOTE and text[at + _ONE] == _QUOTE:
            at += _ONE
        elif text[at] == end or (text[at] == _TAB and end == _SPACE):
            break
        at += _ONE
    return at


@inlined
def _number(text: Bytes, at: np.uint64, mark: int, shift: int) -> tuple[np.uint64, int, int]:
    """Read a decimal number times 10^shift, rounded to the nearest integer with ties to even."""
    start, sign = at, -1 if text[at] == _MINUS else 1
    if text[at] == _MINUS or text[at] == _PLUS:
        at += _ONE
    first = at
    at, mantissa, dropped, lost = _digits(text, at, 0)
    count, shift = int(np.int64(at - first)), shift + dropped
    if text[at] == _POINT or text[at] == mark:
        first = at + _ONE
        at, mantissa, dropped, lost_here = _digits(text, first, mantissa)
        decimals = int(np.int64(at - first))
        count, shift, lost = count + decimals, shift - decimals + dropped, lost or lost_here
    if not count:
        return start, 0, NOT_A_NUMBER
    if text[at] | 0x20 == _E:
        at += _ONE
        direction, exponent = -1 if text[at] == _MINUS else 1, 0
        if text[at] == _MINUS or text[at] == _PLUS:
            at += _ONE
        if not _ZERO <= text[at] <= _ZERO + 9:
            return start, 0, NOT_A_NUMBER
        while _ZERO <= text[at] <= _ZERO + 9:
            exponent = min(10 * exponent + int(text[at]) - _ZERO, 9999)
            at += _ONE
        shift += direction * exponent
    if shift == 0 or mantissa == 0:
        return at, sign * mantissa, FINE
    if shift > 0:
        fits = shift < len(_POWERS) and mantissa <= HUGE // _POWERS[shift]
        return at, sign * (mantissa * _POWERS[shift] if fits else HUGE), FINE
    if -shift >= len(_POWERS):
        return at, sign * (-shift == len(_POWERS) and mantissa + lost > 5 * 10**18), NOT_WHOLE
    whole, rest = divmod(mantissa, _POWERS[-shift])
    whole += 2 * rest + (lost or whole & 1) > _POWERS[-shift]
    return at, sign * whole, NOT_WHOLE if rest or lost else FINE


@inlined
def _digits(text: Bytes, at: np.uint64, mantissa: int) -> tuple[np.uint64, int, int, bool]:
    """Append digits while they fit. Also returns how many did not, and whether any was not 0."""
    dropped, lost = 0, False
    while np.uint8(text[at] - _ZERO) <= 9 and mantissa < HUGE // 10:
        mantissa = 10 * mantissa + int(text[at]) - _ZERO
        at += _ONE
    while np.uint8(text[at] - _ZERO) <= 9:
        dropped, lost = dropped + 1, lost or text[at] != _ZERO
        at += _ONE
    return at, mantissa, dropped, lost


@inlined
def _word(text: Bytes, at: np.uint64) -> tuple[np.uint64, int, int]:
    """Read true, false, on or off, in any case."""
    word = 0
    while ord("a") <= text[at] | 0x20 <= ord("z") and word < 2**48:
        word = word << 8 | text[at] | 0x20
        at += _ONE
    known = word in (_TRUE, _ON, _FALSE, _OFF)
    return at, int(word in (_TRUE, _ON)), FINE if known else NOT_A_NUMBER
