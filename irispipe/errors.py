"""The errors for a user's mistake, and the wording of its likely fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the place and the fix, and is shown without a traceback.

    A node passes `setting` to have the message point at that line of the deployment.
    """

    def __init__(self, message: str, *, setting: str | None = None) -> None:
        super().__init__(message)
        self.setting = setting


class MergeFailed(Exception):
    """Raised from the error of a payload's `merge`, which runs outside any node's hooks."""

    def __init__(self, payload: str, edge: str, sender: str) -> None:
        super().__init__(payload, edge, sender)
        self.payload, self.edge, self.sender = payload, edge, sender


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Return a sentence with the nearest known name or, if none is near, all of them."""
    names = sorted(known)
    if close := get_close_matches(wrong.lower(), names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none."
