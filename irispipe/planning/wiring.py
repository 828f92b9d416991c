"""Turns a deployment into a plan: finds node types, joins ports and refuses cycles."""

import graphlib
import inspect
import typing
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from irispipe.errors import InputError, suggest
from irispipe.node import (
    PLACEMENT_KEYS,
    Input,
    NamedBy,
    Node,
    SameAs,
    Source,
    input_ports,
    settings_model,
)
from irispipe.payload import Payload
from irispipe.planning.deployment import MAX_NODES, NAME, Deployment, EdgeKeys, PlacementKeys
from irispipe.planning.plan import EdgePlan, NodePlan, Plan
from irispipe.registry import PAYLOADS, find_class
from irispipe.service import Service
from irispipe.settings import validate


def wire(deployment: Deployment) -> Plan:
    if not 0 < len(deployment.nodes) <= MAX_NODES:
        raise InputError(
            f"{deployment.file or deployment.name} has {len(deployment.nodes)} nodes. "
            f"A deployment needs from 1 to {MAX_NODES}, each a table such as [nodes.camera]."
        )
    nodes = {name: _read_node(deployment, name) for name in deployment.nodes}
    inputs = {name: _read_inputs(deployment, name) for name in nodes}
    plan = Plan(deployment, {name: nodes[name] for name in _sort(deployment, inputs)}, [])
    for index, node in enumerate(plan.nodes.values()):
        node.index = index
        with deployment.blame(node.name, "input"):
            for keys in inputs[node.name]:
                if not keys.delay:
                    _join(plan, node, keys)
            _require_inputs(plan, node)
        with deployment.blame(node.name):
            node.output_types = _output_types(plan, node)
        senders = [plan.nodes[edge.sender] for edge in plan.edges_into(node.name)]
        node.sources = sorted({source for s in senders for source in s.sources} or {index})
    for node in plan.nodes.values():
        with deployment.blame(node.name, "input"):
            for keys in inputs[node.name]:
                if keys.delay:
                    _join(plan, node, keys)
        is_last = plan.edges_into(node.name) and not plan.edges_from(node.name)
        if (node.deadline or node.age_deadline) and not is_last:
            with deployment.blame(node.name, "deadline" if node.deadline else "age_deadline"):
                raise InputError("a deadline is for a path. Put it on the path's last node.")
    for edge in plan.edges:
        edge.sources = plan.nodes[edge.sender].sources
    _spare_progress(plan)
    _mark_loops(plan)
    _mark_rings(plan)
    return plan


def _read_node(deployment: Deployment, name: str) -> NodePlan:
    table = deployment.nodes[name]
    with deployment.blame(name):
        if not NAME.fullmatch(name):
            raise InputError("a node's name is up to 64 letters, digits, _ and -")
        if "type" not in table:
            _refuse_typo("type", table)
            raise InputError('it needs a type, such as type = "dvs.file". See `irispipe nodes`.')
    with deployment.blame(name, "type"):
        written = table["type"]
        found = find_class(written, deployment.base) if isinstance(written, str) else written
        if not (isinstance(found, type) and issubclass(found, Node)):
            raise InputError(f"{written!r} is not a subclass of irispipe.Node")
        if found.__init__ is not Node.__init__:
            raise InputError("__init__() is never called. Set up the node's state in start().")
        for hook in ("start", "generate", "on_packet", "on_progress", "on_gap", "on_end", "close"):
            function = getattr(found, hook, None)
            if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
                raise InputError(f"{hook}() can't be async. If it waits, set blocking = True.")
        for hook in ("check", "start", "close"):
            if inspect.isgeneratorfunction(inspect.unwrap(getattr(found, hook))):
                raise InputError(
                    f"{hook}() can't yield, as no packet can be sent then. Yield from "
                    f"{'on_end()' if hook == 'close' else 'on_packet() or generate()'} instead."
                )
    if "input" not in table and found.inputs:
        with deployment.blame(name):
            _refuse_typo("input", table.keys() - settings_model(found).model_fields.keys())
    type_name = written if isinstance(written, str) else found.__name__
    settings = {key: value for key, value in table.items() if key not in PLACEMENT_KEYS}
    where = {key: table[key] for key in PlacementKeys.model_fields if key in table}
    # `service` is the runtime's key, unless the node has a setting of that name.
    if (own := settings_model(found).model_fields.get("service")) is None:
        settings.pop("service", None)
    elif own.annotation is not Service:
        where.pop("service", None)
    is_own = "age_deadline" in settings_model(found).model_fields  # And likewise this key.
    (where if is_own else settings).pop("age_deadline", None)
    with deployment.blame(name):
        keys = dict(validate(PlacementKeys, where, deployment.base))
    return NodePlan(
        name, 0, found, type_name, settings, **keys, written_service=where.get("service")
    )


def _refuse_typo(missing: str, keys: Iterable[str]) -> None:
    """These keys are needed before the settings are validated, so their typos are caught here."""
    for key in keys:
        if get_close_matches(key.lower(), [missing], cutoff=0.7):
            raise InputError(f"unknown key {key!r}. Did you mean {missing!r}?", setting=key)


def _read_inputs(deployment: Deployment, name: str) -> list[EdgeKeys]:
    written = deployment.nodes[name].get("input", [])
    inputs = []
    with deployment.blame(name, "input"):
        for entry in written if isinstance(written, list | tuple) else [written]:
            if not isinstance(entry, str | dict):
                raise InputError(f'expected "node", "node.port" or {{ from = … }}, not {entry!r}')
            table = {"from": entry} if isinstance(entry, str) else entry
            keys = validate(EdgeKeys, table, deployment.base)
            sender = keys.sender.partition(".")[0]
            if sender not in deployment.nodes:
                raise InputError(
                    f"no node is named {sender!r}. {suggest(sender, deployment.nodes)}"
                )
            inputs.append(keys)
    return inputs


def _sort(deployment: Deployment, inputs: dict[str, list[EdgeKeys]]) -> list[str]:
    senders = {
        name: [keys.sender.partition(".")[0] for keys in edges if not keys.delay]
        for name, edges in inputs.items()
    }
    try:
        return list(graphlib.TopologicalSorter(senders).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1]
    with deployment.blame(cycle[-1], "input"):
        raise InputError(
            f"{' → '.join(cycle)} is a cycle. Remove an edge, or declare one as feedback: "
            f'{{ from = "{cycle[-2]}", delay = "1ms" }}.'
        )


def _join(plan: Plan, node: NodePlan, keys: EdgeKeys) -> None:
    sender, _, output = keys.sender.partition(".")
    offered = plan.nodes[sender].output_types
    if not offered:
        raise InputError(f"{sender!r} has no output. Take the input from a node before it.")
    output = output or next(iter(offered))
    if output not in offered:
        raise InputError(f"{sender!r} has no output {output!r}. {suggest(output, offered)}")
    payload_type = offered[output]
    port = _choose_port(plan, node, keys, f"{sender}.{output}", payload_type)
    if keys.when_full == "merge" and "merge" not in _defined(payload_type, Payload):
        raise InputError(f"{payload_type.__name__} packets can't be merged. Block or drop instead.")
    if keys.delay and node.name not in plan.ancestors(sender):
        raise InputError(f"only feedback has a delay, and {sender!r} is not downstream. Remove it.")
    if keys.delay and keys.model_fields_set & {"capacity", "capacity_bytes", "when_full"}:
        raise InputError("a feedback edge never fills. Remove its capacity and when_full.")
    rules = (keys.capacity, keys.capacity_bytes, keys.when_full, keys.delay or 0)
    ends = (sender, output, node.name, port)
    plan.edges.append(EdgePlan(len(plan.edges), *ends, payload_type, *rules, keys.busy_poll or 0))


def _choose_port(plan: Plan, node: NodePlan, keys: EdgeKeys, sender: str, carried: type) -> str:
    ports = input_ports(node.node_type)
    if not ports:
        raise InputError(f"{node.type_name} takes no input. Remove this key.")
    if keys.to is not None:
        if keys.to not in ports:
            raise InputError(f"there is no input {keys.to!r}. {suggest(keys.to, ports)}")
        ports = {keys.to: ports[keys.to]}
    fitting = [name for name, port in ports.items() if issubclass(carried, port.accepts)]
    if not fitting:
        wanted = " or ".join(describe_port(port) for port in ports.values())
        matches = [
            f"{other.name}.{output}"
            for other in plan.nodes.values()
            for output, offered in other.output_types.items()
            if any(issubclass(offered, port.accepts) for port in ports.values())
        ]
        fix = f"Did you mean {matches[-1]!r}?" if matches else "Put a node that makes it between."
        raise InputError(
            f"{sender} sends {carried.__name__}, but {node.type_name} takes {wanted}. {fix}"
        )
    used = {edge.port for edge in plan.edges if edge.receiver == node.name}
    free = [name for name in fitting if name not in used or ports[name].many]
    if not free:
        raise InputError(f"input {fitting[0]!r} takes one edge, and {sender} is a second.")
    return free[0]


def describe_port(port: Input) -> str:
    kinds = typing.get_args(port.accepts) or (port.accepts,)
    return " or ".join("anything" if kind is Payload else kind.__name__ for kind in kinds)


def _require_inputs(plan: Plan, node: NodePlan) -> None:
    used = {edge.port for edge in plan.edges_into(node.name)}
    ports = input_ports(node.node_type)
    if not used and issubclass(node.node_type, Source):
        return
    if not ports:
        raise InputError("it declares no inputs. A node that makes packets subclasses Source.")
    for name, port in ports.items():
        if name not in used and not (port.optional and used):
            raise InputError(f'{name!r} needs {describe_port(port)}. Add input = "NODE".')


def _output_types(plan: Plan, node: NodePlan) -> dict[str, type[Payload]]:
    types = {}
    for name, declared in node.node_type.outputs.items():
        found: Any = declared
        if isinstance(declared, SameAs):
            edges = plan.edges_into(node.name)
            carried = {edge.payload_type for edge in edges if edge.port == declared.port}
            if len(carried) != 1:
                raise InputError("it passes packets on, so its inputs must be of one type")
            (found,) = carried
        elif isinstance(declared, NamedBy):
            found = node.settings.get(declared.setting)
            if found is None:
                instance = node.node_type.configure(node.settings, plan.deployment.base)
                found = instance.infer_type(name)
            if isinstance(found, str):
                found = find_class(found, plan.deployment.base, PAYLOADS)
        if not (isinstance(found, type) and issubclass(found, Payload)) or found is Payload:
            key = declared.setting if isinstance(declared, NamedBy) else "type"
            raise InputError(
                f"output {name!r} needs a subclass of irispipe.Payload, not {found!r}", setting=key
            )
        types[name] = found
    return types


def _defined(cls: type, base: type) -> set[str]:
    """Return the names that `cls` adds to or overrides in `base`."""
    return {name for owner in cls.__mro__ if owner not in base.__mro__ for name in vars(owner)}


def _spare_progress(plan: Plan) -> None:
    """Carry progress only as far as some node uses it, since it costs wake-ups."""
    for node in reversed(plan.nodes.values()):
        inputs = [edge for edge in plan.edges if edge.receiver == node.name]
        needed = (
            "on_progress" in _defined(node.node_type, Node)
            or (len(inputs) > 1 and node.node_type.in_time_order)
            or any(edge.carries_progress for edge in plan.edges if edge.sender == node.name)
        )
        for edge in plan.edges_into(node.name):
            edge.carries_progress = needed


def _mark_loops(plan: Plan) -> None:
    for feedback in (edge for edge in plan.edges if edge.delay_ns):
        upstream, downstream = plan.ancestors(feedback.sender), {feedback.receiver}
        feedback.in_loop = True
        for edge in plan.edges:  # Forward edges are in the order of their receivers.
            if edge.sender in downstream and edge.receiver in upstream and not edge.delay_ns:
                edge.in_loop = True
                downstream.add(edge.receiver)


def _mark_rings(plan: Plan) -> None:
    """Group each node's inputs by whether their senders are still connected without that node."""
    neighbours: dict[str, set[str]] = {name: set() for name in plan.nodes}
    for edge in plan.edges:
        neighbours[edge.sender].add(edge.receiver)
        neighbours[edge.receiver].add(edge.sender)
    for name in plan.nodes:
        ungrouped = plan.edges_into(name)
        while len(ungrouped) > 1:
            reached, new = {name}, {ungrouped[0].sender}
            while new:
                reached |= new
                new = {other for node in new for other in neighbours[node]} - reached
            group = [edge for edge in ungrouped if edge.sender in reached]
            ungrouped = [edge for edge in ungrouped if edge.sender not in reached]
            for edge in group if len(group) > 1 else ():
                edge.ring = group[0].index
