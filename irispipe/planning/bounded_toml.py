"""Parses TOML within limits of nesting and size.

tomllib has no limits of its own, and its time and memory grow with the square of a key's dots.
So the text is measured before it is parsed.
"""

import re
import tomllib
from typing import Any

from irispipe.errors import InputError

MAX_DEPTH = 32
MAX_KEYS = 50_000
MAX_DIGITS = 1000

# Closing quotes are optional, so that no text is scanned twice.
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:[^"\\]|\\.|"(?!""))*+"{0,5} | "(?:[^"\\\n]|\\.)*+"? '''
    r"""| '''(?:[^']|'(?!''))*+'{0,5} | '[^'\n]*+'? | \#[^\n]*+""",
    re.VERBOSE | re.DOTALL,
)
_KEY_OR_NUMBER = re.compile(r"(?m)(?P<header>^[ \t]*\[\[?)?(?P<words>[\w.\- \t]+)(?P<end>[=\]])?")
_TOO_DEEP = f"nested too deeply. Keys, tables and arrays can go {MAX_DEPTH} levels deep"


def parse_toml(text: str, source: str) -> dict[str, Any]:
    """Like `tomllib.loads`, but raise an `InputError` that names `source` for text past a limit."""
    _check_text(text, source)
    try:
        tables = tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{source} is {_TOO_DEEP}.") from None
    level: list[Any] = [tables]
    for _ in range(MAX_DEPTH):
        values = (each for it in level for each in (it.values() if isinstance(it, dict) else it))
        level = [value for value in values if isinstance(value, dict | list)]
    if level:
        raise InputError(f"{source} is {_TOO_DEEP}.")
    return tables


def _check_text(text: str, source: str) -> None:
    """Refuse a key with too many dots, a key or number that is too long, or too many keys."""
    bare = _STRING_OR_COMMENT.sub(_blank, text)
    keys = 0
    for match in _KEY_OR_NUMBER.finditer(bare):
        words = match["words"].strip()
        parts = words.count(".") + 1
        if match["end"] == "=" or (match["header"] and match["end"]):
            keys += parts
        if parts > MAX_DEPTH:
            fault = _TOO_DEEP
        elif len(words) > MAX_DIGITS and max(map(len, words.split())) > MAX_DIGITS:
            fault = f"too long. A key or a number can have {MAX_DIGITS:,} characters"
        elif keys > MAX_KEYS:
            fault = f"past the limit of {MAX_KEYS:,} keys. Put data in a file of its own"
        else:
            continue
        line = bare.count("\n", 0, match.start()) + 1
        raise InputError(f"line {line} of {source} is {fault}.")


def _blank(match: re.Match[str]) -> str:
    """Replace a string with one letter and a comment with nothing, keeping the line numbers."""
    return "" if match[0].startswith("#") else "s" + "\n" * match[0].count("\n")
