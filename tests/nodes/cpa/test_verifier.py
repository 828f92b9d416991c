import pytest

from irispipe_nodes.cpa.fused import Fused
from irispipe_nodes.cpa.instructions import Instruction, Program

START = Instruction("load", (), True, ("a", 0)), Instruction("const", (), False, 1.0)


@pytest.mark.parametrize(
    ("instruction", "message"),
    [
        (("exp", (0,), True), "is not one of"),
        (("add", (0,), True), "takes 2 operands, not 1"),
        (("neg", (2,), True), "not made before it"),
        (("neg", (-1,), True), "not made before it"),
        (("add", (0, 1), True), "takes only planes"),
        (("broadcast", (0,), True), "takes only scalars"),
        (("sum", (0,), True), "gives a scalar"),
        (("load", (), True, ("a", 1)), "not a plane register"),
        (("load", (), True, ("k", 0)), "not a plane register"),
        (("const", (), False, "1"), "needs a float"),
        (("shift", (0,), True, (1, 1, "edge")), "one of four neighbours"),
        (("noise", (0, 0), True, 0.5), "whole number"),
    ],
)
def test_a_malformed_instruction_is_named_before_anything_compiles(instruction, message):
    program = Program({"a": 1}, {"k": 1}, (*START, Instruction(*instruction)), {})
    with pytest.raises(ValueError, match=f"instruction 2 .*{message}"):
        Fused(program, (2, 2))


@pytest.mark.parametrize(
    ("planes", "writes", "message"),
    [
        ({"a": 1}, {("a", 0): 2}, "doesn't exist"),
        ({"a": 1}, {("a", 0): 1}, "a scalar is written to"),
        ({"a": 1}, {("b", 0): 0}, "no such register"),
        ({"a": 2}, {("a", 1): 0}, "only some components"),
        ({"a": 1, "k": 1}, {}, "both a plane and a scalar"),
        ({"a": 1, "%t0": 1}, {}, "needs a Python name"),
    ],
)
def test_malformed_registers_are_named(planes, writes, message):
    with pytest.raises(ValueError, match=message):
        Fused(Program(planes, {"k": 1}, START, writes), (2, 2))
