"""test_fused.py holds allocated programs to the compiler, which allocates nothing."""

from irispipe_nodes.cpa.assembly import assemble, listing
from irispipe_nodes.cpa.tracing import trace


def steps(part, **planes):
    return [str(step) for step in assemble(trace([part], planes, {"k": 1}))]


def test_a_chain_works_in_place_and_unused_values_cost_nothing():
    def part(r):
        r.unused = r.a * r.a
        r.a = abs(r.a + r.k).shift(0, -1, "zero")

    assert steps(part, a=1) == ["a = add a, k", "a = abs a", "a = shift a, north, zero"]


def test_a_temporary_is_used_again_once_it_is_free():
    def part(r):
        for k in range(2, 30):
            r.total += r.a * k

    assert {text.split()[0] for text in steps(part, a=1, total=1)} == {"%t0", "total"}


def test_a_result_waits_while_its_register_is_still_read():
    def part(r):
        r.a, r.b = r.a + 1, r.a * r.b

    assert steps(part, a=1, b=1) == ["%t0 = add a, 1", "b = mul a, b", "a = move %t0"]


def test_the_listing_names_parts_lines_and_borrowed_registers():
    def first(r):
        r.a = -abs(r.a)

    def second(r):
        r.k = r.a.sum() / 2

    line = first.__code__.co_firstlineno
    text = listing(trace([first, second], {"a": 1}, {"k": 1}))
    assert [" ".join(row.split()) for row in text.splitlines()] == [
        "first:",
        f"0 a = abs a test_assembly.py:{line + 1}, borrowing a",
        f"1 a = neg a test_assembly.py:{line + 1}",
        "second:",
        f"2 %s0 = sum a test_assembly.py:{line + 4}",
        f"3 k = div %s0, 2 test_assembly.py:{line + 4}",
    ]
