"""Writes docs/nodes.md from the nodes' own docstrings and settings: `make docs`."""

from pathlib import Path

import numpy as np

from irispipe.cli.describe import describe_node, describe_ports, describe_settings
from irispipe.registry import NODES, PAYLOADS, find_class, registered

PAGE = Path(__file__).parents[1] / "docs/nodes.md"
INTRODUCTION = """\
# Node reference

`irispipe nodes TYPE` prints the same. Every node also takes the keys of a
[deployment](deployments.md#a-nodes-keys). This page is made from the code by `make docs`.
"""


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines
    )


def built_in(group):
    entries = sorted(registered(group).items())
    return {
        n: find_class(n, Path(), group) for n, entry in entries if entry.dist.name == "irispipe"
    }


def section(name, node_type):
    parts = [f"## {name}\n", describe_node(node_type) + "\n"]
    for direction in ("input", "output"):
        ports = [f"`{n}`: {kind}" for way, n, kind in describe_ports(node_type) if way == direction]
        if ports:
            parts.append(f"**{direction.capitalize()}s.** {'; '.join(ports)}.\n")
    if settings := [(f"`{key}`", *rest) for key, *rest in describe_settings(node_type)]:
        parts.append(table(["Setting", "Default", "Meaning"], settings))
    return "\n".join(parts)


def describe_field(field):
    kind = f"{field.dtype or 'numeric'} array" if field.kind is np.ndarray else field.kind.__name__
    return f"`{field.name}` ({kind}{' or none' * field.optional})"


def render():
    nodes = built_in(NODES)
    index = [
        (f"[`{name}`](#{name.replace('.', '')})", describe_node(kind).partition("\n")[0])
        for name, kind in nodes.items()
    ]
    payloads = [
        (
            f"`{name}`",
            f"`{kind.__module__}`",
            ", ".join(map(describe_field, kind.payload_fields)),
            " ".join(describe_node(kind).split("\n\n")[0].split()),
        )
        for name, kind in built_in(PAYLOADS).items()
    ]
    sections = [section(name, kind) for name, kind in nodes.items()]
    ending = ["## Payloads\n", table(["Type", "Module", "Fields, in order", "Is"], payloads)]
    return "\n".join([INTRODUCTION, table(["Type", "What it does"], index), *sections, *ending])


if __name__ == "__main__":
    PAGE.write_text(render())
