"""A camera's intrinsics, in OpenCV's pinhole model with radial and tangential distortion."""

import dataclasses
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from irispipe import Facts, InputError
from irispipe_nodes.dvs.cells import best_separator, is_number, split

Plane = NDArray[np.float64]
NAMES = ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3")
LARGEST_FILE_BYTES = 2**16
_NAME = re.compile(rf"\b({'|'.join(NAMES)})\b")
_EXPECTED = "A calibration holds `fx fy cx cy`, in pixels, and then `k1 k2 p1 p2 k3` if it has any."


@dataclass(frozen=True)
class Calibration:
    """Focal lengths and principal point in pixels, with (0, 0) the top-left pixel's centre."""

    fx: float
    fy: float
    cx: float
    cy: float
    k1: float = 0.0
    k2: float = 0.0
    p1: float = 0.0
    p2: float = 0.0
    k3: float = 0.0

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, dataclasses.astuple(self))):
            raise InputError("a calibration's values must all be finite")
        if min(self.fx, self.fy) <= 0:
            raise InputError(f"fx is {self.fx:g} and fy is {self.fy:g}, but both must be above 0")

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read the Event Camera Dataset's `calib.txt`. Names, if it has them, give the order."""
        try:
            if Path(path).stat().st_size > LARGEST_FILE_BYTES:
                raise InputError("it is too long")
            return cls(**_parse(Path(path).read_text("utf-8-sig", errors="replace")))
        except OSError as error:
            raise InputError(f"can't read {path}: {error.strerror}") from None
        except InputError as error:
            raise InputError(f"{path}: {error}. {_EXPECTED}") from None

    @classmethod
    def from_field_of_view(cls, degrees: float, width: int, height: int) -> Self:
        """Make a centred, distortion-free camera from its horizontal field of view."""
        if not 0 < degrees < 180:
            raise InputError(f"a field of view is between 0 and 180 degrees, not {degrees:g}")
        focal = width / 2 / math.tan(math.radians(degrees) / 2)
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2)

    @classmethod
    def from_facts(cls, facts: Facts) -> Self | None:
        """Return the calibration that a stream's facts hold, if any."""
        return cls(**facts["calibration"]) if "calibration" in facts else None

    def to_facts(self) -> Facts:
        """Return the entry to merge into a stream's facts."""
        return {"calibration": {name: float(getattr(self, name)) for name in NAMES}}

    def distort(self, x: Plane, y: Plane) -> tuple[Plane, Plane]:
        """Apply the lens to normalised coordinates."""
        r2 = x * x + y * y
        radial = 1 + r2 * (self.k1 + r2 * (self.k2 + r2 * self.k3))
        return (
            x * radial + 2 * self.p1 * x * y + self.p2 * (r2 + 2 * x * x),
            y * radial + 2 * self.p2 * x * y + self.p1 * (r2 + 2 * y * y),
        )

    def jacobian(self, x: Plane, y: Plane) -> Plane:
        """Return D, the derivative of `distort`: `D[i, j]` is the plane ∂outputᵢ/∂inputⱼ."""
        r2 = x * x + y * y
        radial = 1 + r2 * (self.k1 + r2 * (self.k2 + r2 * self.k3))
        slope = 2 * (self.k1 + r2 * (2 * self.k2 + 3 * r2 * self.k3))
        xx = radial + slope * x * x + 2 * self.p1 * y + 6 * self.p2 * x
        xy = slope * x * y + 2 * self.p1 * x + 2 * self.p2 * y
        yy = radial + slope * y * y + 6 * self.p1 * y + 2 * self.p2 * x
        return np.array([[xx, xy], [xy, yy]])

    def normalised(self, width: int, height: int) -> tuple[Plane, Plane]:
        """Return each pixel's undistorted x and y, height × width: it looks along (x, y, 1).

        Raises `InputError` if the calibration can't belong to a sensor of this size.
        """
        if not (0 <= self.cx < width and 0 <= self.cy < height):
            raise InputError(
                f"the calibration's centre ({self.cx:g}, {self.cy:g}) is outside the "
                f"{width}×{height} sensor. Use this camera's calibration, or correct the size."
            )
        seen_x, seen_y = np.meshgrid(
            (np.arange(width) - self.cx) / self.fx, (np.arange(height) - self.cy) / self.fy
        )
        x, y = seen_x, seen_y
        with np.errstate(all="ignore"):
            for _ in range(30):  # Newton's method.
                distorted_x, distorted_y = self.distort(x, y)
                miss_x, miss_y = distorted_x - seen_x, distorted_y - seen_y
                (a, b), (c, d) = self.jacobian(x, y)
                det = a * d - b * c
                if np.all((np.abs(miss_x) + np.abs(miss_y) < 1e-12) & (det > 0) & (a > 0)):
                    return x, y
                x, y = x - (d * miss_x - b * miss_y) / det, y - (a * miss_y - c * miss_x) / det
        raise InputError(
            f"the calibration's distortion can't be undone over the whole {width}×{height} sensor. "
            "Check that it is this camera's, in the order k1 k2 p1 p2 k3."
        )


def _parse(text: str) -> dict[str, float]:
    """Return the values by name. Titles and comments are passed over."""
    names: list[str] = []
    values: list[float] = []
    for number, whole in enumerate(text.lower().replace("−", "-").splitlines(), 1):
        line = re.split("#|%|//", whole)[0]
        bare = re.sub(r"[][(){}=:]|\"\"", " ", _NAME.sub(" ", line).replace('" "', " "))
        bare = re.sub(r",\s", " ", bare).strip(" \t,;")
        cells = [cell for cell in split(bare, best_separator(bare)) if cell]
        if all(map(is_number, cells)):
            named = _NAME.findall(whole if not cells else line)
            # A header may be a comment, but a remark that mentions a name is not a header.
            if line.strip() or len(named) >= 4:
                names += named
            values += [float(cell.replace(",", ".")) for cell in cells]
        elif (values and is_number(cells[0])) or 2 * sum(map(is_number, cells)) > len(cells):
            wrong = next(cell for cell in cells if not is_number(cell))
            raise InputError(f"line {number} has {wrong!r} in place of a number")
    if not names and len(values) in (4, 8, 9):
        names = list(NAMES[: len(values)])
    if not names:
        raise InputError(f"it has {len(values)} numbers")
    if len(names) != len(values) and names == list(NAMES) and len(values) in (4, 8):
        names = names[: len(values)]
    if len(names) != len(values) or len(set(names)) < len(names) or set(NAMES[:4]) - set(names):
        raise InputError(f"it has {len(values)} numbers for the names {' '.join(names)}")
    return dict(zip(names, values, strict=True))
