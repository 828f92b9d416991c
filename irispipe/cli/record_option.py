"""What `--record` adds to a graph."""

from irispipe.errors import InputError, suggest
from irispipe.graph import Graph


def add_recorder(graph: Graph, output: str) -> None:
    """Record `output` ("node" or "node.port") to a file of that name, beside its sender."""
    nodes = graph.deployment.nodes
    sender = output.partition(".")[0]
    if sender not in nodes:
        raise InputError(
            f"--record {output}: no node is named {sender!r}. {suggest(sender, nodes)}"
        )
    keys = {key: value for key, value in nodes[sender].items() if key in ("host", "process")}
    name = f"record-{output.replace('.', '-')}"[:64]
    if "restart" in nodes[sender]:  # Such a source has its process to itself.
        keys["process"] = name
    graph.add(name, "mcap.record", input=output, path=f"{output}.mcap", **keys)
    graph.deployment.overridden.add((name, "input"))
