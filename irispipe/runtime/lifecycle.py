"""What happens to a node before and after it is driven, on the real clock and the virtual one."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from irispipe.edges.flow import END, Inlet, Outlet
from irispipe.files.claims import RunFolder
from irispipe.measure.counters import FINISHED, CounterTable
from irispipe.measure.loss import compound
from irispipe.measure.trace import MOST_ROWS, Tracer
from irispipe.node import settings_model
from irispipe.payload import has_picture
from irispipe.planning.plan import NodePlan
from irispipe.runtime.consumer import ConsumerDriver
from irispipe.runtime.driver import Driver
from irispipe.runtime.outputs import Outputs
from irispipe.runtime.source import SourceDriver

LONGEST_SETTING = 100


@dataclass
class NodeSetup:
    """What all nodes of a process have in common."""

    base: Path
    out: Path
    scratch: Path
    token: str
    """The token under which the launcher has opened `out`."""
    inputs: list[Path]
    overwrite: bool = False
    trace: bool = False
    previews: bool = False
    virtual: bool = False
    restart_count: int = 0
    """How often this process's source has been restarted."""


def make_driver(
    plan: NodePlan,
    inlets: Sequence[Inlet],
    outlets: Sequence[Outlet],
    table: CounterTable,
    setup: NodeSetup,
    clock: Callable[[], int],
) -> Driver:
    """Make a node and its driver, picking its own ends out of `inlets` and `outlets`."""
    inlets = [inlet for inlet in inlets if inlet.edge.receiver == plan.name]
    outlets = [outlet for outlet in outlets if outlet.edge.sender == plan.name]
    edges = [inlet.edge for inlet in inlets] + [outlet.edge for outlet in outlets]
    folder = RunFolder(
        setup.out, setup.overwrite, setup.inputs, setup.token, plan.name, setup.restart_count
    )
    node = plan.make(edges, setup.base, folder)
    node.context.virtual = setup.virtual
    outputs = Outputs(node, plan.output_types, outlets)
    if setup.previews:
        outputs.latest = {}
        pictures = (port for port, kind in plan.output_types.items() if is_picture(kind))
        node.context.connected |= frozenset(pictures)
    kind = ConsumerDriver if any(not inlet.edge.delay_ns for inlet in inlets) else SourceDriver
    driver = kind(node, plan.index, inlets, outputs, table, clock)
    driver.tracer = Tracer(setup.scratch, plan.index) if setup.trace else None
    return driver


def is_picture(kind: Any) -> bool:
    return has_picture(kind) or any(field.name == "pixels" for field in kind.payload_fields)


def has_fed(driver: Driver) -> bool:
    """Whether it is a source that has sent packets."""
    return not driver.inlets and driver.outputs.have_sent()


def close_node(driver: Driver, failed: bool) -> None:
    """Close a node. If it failed or its stream was cut off, its files keep their partial names."""
    whole = False
    try:
        try:
            for steps in reversed(driver.unfinished):
                steps.close()
        finally:
            driver.node.close()
        waiting = any(inlet.queue or inlet.promised_ns < END for inlet in driver.feedback)
        whole = not failed and bool(driver.counters[FINISHED]) and not waiting
    finally:
        if driver.node.context.folder:
            driver.node.context.folder.finish(whole)


def report_on(driver: Driver) -> dict[str, Any]:
    """End the node's trace, and return what it adds to the summary."""
    node, folder = driver.node, driver.node.context.folder
    if driver.tracer:
        driver.tracer.close()
        if driver.tracer.rows > MOST_ROWS:
            node.warn(f"Its trace holds only its first {MOST_ROWS:,} steps and packets.")
    files = folder.list_results() if folder else []
    return {
        "results": plain(node.results),
        "warnings": node.context.warnings,
        "files": files,
        "loss": reduce(compound, node.context.losses, 0.0),
        "overload": node.context.overload,
    }


def describe_settings(plan: NodePlan) -> dict[str, Any]:
    """Return all of a node's settings as written, with the defaults of the rest."""
    fields = (
        settings_model(plan.node_type).model_fields if not plan.node_type.stays_with_caller else {}
    )
    written = {name: field.get_default(call_default_factory=True) for name, field in fields.items()}
    written |= {key: value for key, value in plan.settings.items() if key in fields}
    if plan.service:
        written["service"] = plan.written_service
    return {key: plain(value, LONGEST_SETTING) for key, value in written.items()}


def plain(value: Any, longest: float = math.inf) -> Any:
    """Make a value fit for JSON, which has no NaN. A long sequence is only described."""
    match value:
        case np.ndarray() if value.size >= longest:
            return f"array of {value.dtype}, shape {value.shape}"
        case np.generic() | np.ndarray():
            return plain(value.tolist())
        case Mapping():
            return {str(key): plain(item, longest) for key, item in value.items()}
        case list() | tuple():
            short = len(value) < longest
            return [plain(item, longest) for item in value] if short else f"{len(value)} items"
        case float():
            return value if math.isfinite(value) else None
        case None | bool():
            return value
        case int() if abs(value) < 2**63:
            return int(value)
        case str() | Path():
            return str(value)
    return str(value)[:1000]
