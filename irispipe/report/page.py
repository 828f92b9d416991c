"""Fills templates. A page extends `frame.html`, and all that is put into it is escaped."""

import base64
from functools import cache
from typing import Any

import jinja2

from irispipe.report import units


@cache
def templates(package: str) -> jinja2.Environment:
    """Load the templates in `package/templates`, and the shared ones of this package."""
    loaders = [jinja2.PackageLoader(name) for name in (package, "irispipe.report")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        us=units.format_us,
        number=units.format_number,
        size=units.format_bytes,
        percent=units.format_share,
        show=units.format_value,
    )
    return environment


def render(package: str, template: str, /, **context: Any) -> bytes:
    page = templates(package).get_template(template).render(context)
    return page.encode(errors="backslashreplace")  # A file's name need not be valid Unicode.


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
