"""An error in a payload's `merge` is reported as its own, wherever the merge happens to run."""

import pytest

from irispipe import Graph, Payload, RunFailed, Source


class Part(Payload):
    data: bytes
    raises: bool

    @classmethod
    def merge(cls, parts):
        if parts[0].raises:
            raise ValueError("no good")


class Parts(Source):
    outputs = {"out": Part}
    raises: bool

    def generate(self):
        yield from [Part(b"12345678", self.raises)] * 200


@pytest.mark.parametrize("how", [{"processes": "one"}, {"processes": "each"}, {"clock": "virtual"}])
@pytest.mark.parametrize(
    ("capacity_bytes", "raises", "cause"),
    [
        ("1MB", True, "ValueError: no good"),  # A credit sets the merge off.
        (20, True, "ValueError: no good"),  # A new packet does.
        ("1MB", False, "TypeError: it returned NoneType, not Part"),
    ],
)
def test_the_payloads_merge_is_named(how, capacity_bytes, raises, cause):
    edge = {"from": "parts", "when_full": "merge", "capacity": 1, "capacity_bytes": capacity_bytes}
    graph = Graph().add("parts", Parts, raises=raises)
    graph.add("slow", "load.delay", input=edge, service="20ms").collect("slow")
    with pytest.raises(
        RunFailed, match=rf"^Part\.merge\(\) on the edge .* raised {cause}"
    ) as caught:
        graph.run(**how)
    error = caught.value.result.summary["error"]
    assert error["nodes"] == ["parts"]
    assert ('raise ValueError("no good")' in error["traceback"]) == raises
