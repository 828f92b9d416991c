"""Text that describes a checked deployment, and the node types."""

import inspect
import typing
from collections.abc import Iterator

from pydantic.fields import FieldInfo
from rich.tree import Tree

from irispipe.node import NamedBy, Node, SameAs, input_ports, settings_model
from irispipe.planning.plan import EdgePlan, Plan
from irispipe.planning.wiring import describe_port


def draw(plan: Plan) -> Iterator[Tree]:
    """Yield a tree for each source. A node that appears again gets no second subtree."""
    seen: set[str] = set()

    def label(name: str) -> str:
        node = plan.nodes[name]
        return (
            f"{name} (see above)"
            if name in seen
            else f"{name}  [{node.type_name}, in {node.place}]"
        )

    def add_receivers(tree: Tree, name: str) -> Tree:
        if name not in seen:
            seen.add(name)
            for edge in plan.edges:
                if edge.sender == name:
                    branch = tree.add(f"{_describe_edge(edge)} ► {label(edge.receiver)}")
                    add_receivers(branch, edge.receiver)
        return tree

    for name in plan.nodes:
        if not plan.edges_into(name):
            yield add_receivers(Tree(label(name)), name)


def _describe_edge(edge: EdgePlan) -> str:
    rule = f"{edge.when_full} at {edge.capacity}"
    if edge.delay_ns:
        rule = f"feedback after {edge.delay_ns / 1e6:g} ms"
    return f"{edge.output}: {edge.payload_type.__name__}, {rule}"


def describe_node(node_type: type[Node]) -> str:
    return inspect.cleandoc(vars(node_type).get("__doc__") or "")


def describe_ports(node_type: type[Node]) -> Iterator[tuple[str, str, str]]:
    """Yield each port's direction, name and type."""
    for name, port in input_ports(node_type).items():
        notes = [" (optional)"] * port.optional + [" (any number of edges)"] * port.many
        yield "input", name, describe_port(port) + "".join(notes)
    for name, carried in node_type.outputs.items():
        if isinstance(carried, SameAs):
            yield "output", name, f"whatever `{carried.port}` takes"
        elif isinstance(carried, NamedBy):
            yield "output", name, f"as set by `{carried.setting}`"
        else:
            yield "output", name, carried.__name__


def describe_settings(node_type: type) -> Iterator[tuple[str, str, str]]:
    """Yield each setting's name, default and meaning."""
    for name, field in settings_model(node_type).model_fields.items():
        yield name, _describe_default(field), _describe_meaning(field)


def _describe_default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    match default := field.get_default(call_default_factory=True):
        case None:
            return "none"
        case bool():
            return str(default).lower()
        case str():
            return f'"{default}"'
    return str(default)


def _describe_meaning(field: FieldInfo) -> str:
    text = field.description or ""
    choices = typing.get_args(field.annotation)
    if typing.get_origin(field.annotation) is typing.Literal and str(choices[-1]) not in text:
        text += f" One of: {', '.join(map(str, choices))}."
    return text.strip()
