"""Reads calibrations: plain text, OpenCV's YAML, XML and JSON, Kalibr and ROS `camera_info`."""

import json
import re
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from irispipe import InputError
from irispipe_nodes.dvs.text_cells import best_separator, is_number, split

NAMES = ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3")
_NAME = re.compile(rf"\b({'|'.join(NAMES)})\b")
_COMMENT = re.compile(r"#(?!n/a|(?:div/0|value|ref|num|name)[!?])|%|//")
"""Finds a comment's start. A spreadsheet's #N/A or #DIV/0! is not a comment."""
_EMPTY_CELL = re.compile(r'(^|[,;|\t])[ "]*[,;|\t][^,;|\t]*\d')
_ADVICE = "A calibration holds `fx fy cx cy`, in pixels, and then `k1 k2 p1 p2 k3` if it has any."
_MATRIX = ("cameramatrix", "intrinsics", "k")
_DISTORTION = ("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "d")
_STRUCTURED = re.compile(r"camera_?matrix|intrinsics\W*:|^[^\w\n]*k\W*:|opencv", re.I | re.M)
_RADIAL, _FISHEYE = (*NAMES[4:], "k4", "k5", "k6"), ("k1", "k2", "k3", "k4")
_MODELS = {
    **dict.fromkeys(("radtan", "radial-tangential", "plumb_bob", "rational_polynomial"), _RADIAL),
    **dict.fromkeys(("equidistant", "equi", "fisheye"), _FISHEYE),
    "none": (),
}
MAX_DEPTH, MAX_VALUES, MAX_LINE_LENGTH, MAX_LINES = 32, 200_000, 4096, 1000
_TOO_DEEP = f"it is nested over {MAX_DEPTH} levels deep. Keep only the camera's entry."
_TOO_MANY = f"it holds over {MAX_VALUES:,} values. Keep only the camera's entry."
Entry = dict[str, Any]


def parse(text: str, camera: str | None) -> Entry:
    """Return the fields of a `Calibration`. `camera` names one of several in the file."""
    if "\0" in text:
        raise InputError("it is not UTF-8 text. Save it as that.")
    if _STRUCTURED.search(re.sub("#.*", "", text)) and re.search("[][<]|^ *- ", text, re.M):
        top = _normal_keys(_within_limits(_load(text)))
        entries = {"": top} if _has_matrix(top) else {}
        children = {name: _normal_keys(entry) for name, entry in top.items()}
        entries |= {name: entry for name, entry in children.items() if _has_matrix(entry)}
        if not entries:
            raise InputError("it has no `camera_matrix` or `intrinsics`.")
        if camera is None and len(entries) == 1:
            return _fields(top | entries.popitem()[1])
        if (key := _normal_name(camera or "?")) in entries:
            return _fields(top | entries[key])
        if "" not in entries:
            raise InputError(f"its cameras are {', '.join(entries)}. Name one with `camera`.")
    if camera is not None:
        raise InputError(f"it has one unnamed camera, not {camera!r}. Leave `camera` out.")
    try:
        return _parse_plain(text)
    except InputError as error:
        raise InputError(f"{error}. {_ADVICE}") from None


def _load(text: str) -> Any:
    def tree(element: ElementTree.Element) -> Any:
        return {child.tag: tree(child) for child in element} or (element.text or "").strip()

    try:
        if text.lstrip().startswith("<"):
            if "<!ENTITY" in text:  # Entities can expand without bound.
                raise ValueError("it defines entities, which no calibration needs")
            return tree(ElementTree.fromstring(text.strip()))
        if text.lstrip().startswith("{"):
            return json.loads(text)
        if sum(map(text.count, (",", ": ", "- "))) > MAX_VALUES:  # Parsing them would take long.
            raise InputError(_TOO_MANY)
        # OpenCV's first line isn't YAML. The base loader makes only text, lists and mappings.
        return yaml.load(re.sub("^%YAML.*", "", text, flags=re.M), yaml.BaseLoader)
    except InputError:
        raise
    except (ElementTree.ParseError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"it is not valid: {' '.join(str(error).split())}.") from None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None


def _within_limits(document: Any) -> Any:
    """Return the document, unless it is too deep or, with YAML's aliases expanded, too large."""
    level, count = [document], 0
    for _ in range(MAX_DEPTH + 1):
        groups = [v.values() if type(v) is dict else v for v in level if type(v) in (dict, list)]
        # Text may hold numbers too, and an alias repeats all of it.
        count += sum(map(len, groups)) + sum(len(v) // 16 for v in level if type(v) is str)
        if count > MAX_VALUES:
            raise InputError(_TOO_MANY)
        if not (level := [value for group in groups for value in group]):
            return document
    raise InputError(_TOO_DEEP)


def _normal_name(name: str) -> str:
    return re.sub("[ _-]", "", name.lower())


def _normal_keys(entry: Any) -> Entry:
    items = entry.items() if isinstance(entry, dict) else ()
    return {_normal_name(name): value for name, value in items}


def _has_matrix(entry: Entry) -> bool:
    return any(name in entry for name in _MATRIX)


def _numbers(entry: Entry, *names: str) -> list[float] | None:
    """Return the numbers under the first of `names` that is there."""
    name = next((name for name in names if name in entry), None)
    if name is None:
        return None
    value = entry[name].get("data") if isinstance(entry[name], dict) else entry[name]
    try:
        numbers = np.array(value.split() if isinstance(value, str) else value, float).ravel()
    except (TypeError, ValueError, OverflowError):
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        raise InputError(f"its `{name}` holds something other than numbers.")
    return list(map(float, numbers))


def _fields(entry: Entry) -> Entry:
    if (projection := str(entry.get("cameramodel", "pinhole")).lower()) != "pinhole":
        raise InputError(f"its camera model is {projection}. Calibrate with a pinhole model.")
    match _numbers(entry, *_MATRIX):
        case [fx, fy, cx, cy] | [fx, 0, cx, 0, fy, cy, 0, 0, 1]:
            fields: Entry = {"fx": fx, "fy": fy, "cx": cx, "cy": cy}
        case _:
            raise InputError("its matrix is not [fx, 0, cx, 0, fy, cy, 0, 0, 1] or fx, fy, cx, cy.")
    flag = entry.get("fisheyemodel", entry.get("usefisheyemodel", 0))
    model = "fisheye" if str(flag).lower() in ("1", "true") else "radtan"
    model = str(entry.get("distortionmodel", model)).lower()
    if model not in _MODELS:
        raise InputError(f"its distortion model is {model}. Use radtan or equidistant.")
    names, values = _MODELS[model], _numbers(entry, *_DISTORTION)
    if values is None and names:
        raise InputError("it has no `distortion_coefficients`. Give zeros if there are none.")
    if values and (any(values[len(names) :]) or (any(values) and len(values) < 4)):
        raise InputError(f"its {len(values)} distortion coefficients don't suit {model}.")
    fields |= dict(zip(names, values or [], strict=False), fisheye=names == _FISHEYE)
    sides = (_numbers(entry, f"image{side}", side) or [] for side in ("width", "height"))
    size = _numbers(entry, "resolution", "imagesize") or [n for side in sides for n in side]
    return fields | ({"size": (int(size[0]), int(size[1]))} if len(size) == 2 else {})


def _parse_plain(text: str) -> dict[str, float]:
    """Return the values by name. Titles and comments are skipped."""
    names: list[str] = []
    values: list[float] = []
    empty_cell_line = None
    for number, whole in enumerate(text.lower().replace("−", "-").splitlines(), 1):
        if number > MAX_LINES or len(whole) > MAX_LINE_LENGTH:
            raise InputError(
                f"line {number} is past the limit of {MAX_LINES:,} lines of "
                f"{MAX_LINE_LENGTH:,} characters"
            )
        line = _COMMENT.split(whole)[0]
        bare = re.sub(r"[][(){}=:]|\"\"", " ", _NAME.sub(" ", line).replace('" "', " "))
        bare = re.sub(r",\s", " ", bare).strip(" \t,;")
        cells = [cell for cell in split(bare, best_separator(bare)) if cell]
        if all(map(is_number, cells)):
            named = _NAME.findall(whole if not cells else line)
            # A header may be a comment, but a remark that mentions a name is not a header.
            if line.strip() or len(named) >= 4:
                names += named
            values += [float(cell.replace(",", ".")) for cell in cells]
            if cells and _EMPTY_CELL.search(line.lstrip()):
                empty_cell_line = number
        elif (values and is_number(cells[0])) or 2 * sum(map(is_number, cells)) > len(cells):
            wrong = next(cell for cell in cells if not is_number(cell))
            raise InputError(f"line {number} has {wrong!r} in place of a number")
    if empty_cell_line and len(values) == 8 != len(names):  # It would look like a missing k3.
        raise InputError(f"line {empty_cell_line} has an empty cell")
    if names in ([], list(NAMES)) and len(values) in (4, 8, 9):
        names = list(NAMES[: len(values)])
    if not names:
        raise InputError(f"it has {len(values)} numbers")
    if len(names) != len(values) or len(set(names)) < len(names) or set(NAMES[:4]) - set(names):
        raise InputError(f"it has {len(values)} numbers for the names {' '.join(names)}")
    return dict(zip(names, values, strict=True))
