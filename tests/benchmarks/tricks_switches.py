"""How `tricks.py` switches each trick off, and on which pipelines it should gain most.

An edit is a file, a text that must occur in it exactly once, and what to put in its place.
"""

from typing import NamedTuple


class Trick(NamedTuple):
    pipelines: list[str]
    edits: list[tuple[str, str, str]]
    compiled: bool = False
    """Whether the edits change a kernel, which must then be seen to compile."""
    scored: bool = True


def core(file, old, new):
    return f"irispipe/{file}", old, new


def nodes(file, old, new):
    return f"irispipe_nodes/{file}", old, new


def plainly(file, module, name):
    """Import a function from `plain/kernels.py`, in place of the intrinsic."""
    old = f"from irispipe_nodes.{module} import {name}\n"
    return nodes(file, old, f"from plain.kernels import {name}\n")


def no_prefetch(file):
    return plainly(file, "jit.prefetch", "prefetch")


def no_lanes(file, names):
    old = f"import LANES, {names}, whole_lanes\n"
    return nodes(file, old, f"import LANES, whole_lanes\nfrom plain.kernels import {names}\n")


def kernel_trick(pipelines, *edits):
    return Trick(pipelines, list(edits), compiled=True)


def trick(pipelines, *edits):
    return Trick(pipelines, list(edits))


TRICKS = {
    "control": Trick(["denoise", "paced iris"], [], scored=False),
    "express-lane": trick(
        ["paced iris, each", "paced ivm, each"],
        core("edges/express.py", 'USABLE = platform.machine() == "x86_64"', "USABLE = False"),
    ),
    "shared-memory": trick(
        ["denoise, each"],
        core("encoding/codec.py", "STORED_BYTES = 8192", "STORED_BYTES = 2**62"),
    ),
    "relay": trick(
        ["paced iris", "reset"],
        core("runtime/tasks.py", "while going and (", "while False and ("),
    ),
    "borrowed-turns": trick(
        ["davis", "paced ivm", "reset"],
        core("runtime/tasks.py", "and request.quick:", "and False:"),
    ),
    "driver-fast-path": trick(
        ["davis", "paced iris", "load"],
        core("runtime/driver.py", " plain = not (", " plain = False and not ("),
    ),
    "timer-spin": trick(["paced iris"], core("system.py", "SPIN_NS = 80_000", "SPIN_NS = 0")),
    "generated-constructors": trick(
        ["reset", "paced iris", "load"],
        core("payload.py", "from irispipe.constructors import", "from plain.payloads import"),
    ),
    "generated-codecs": trick(
        ["paced iris, each", "load, each"],
        core("encoding/codec.py", "import math\n", "import math\nimport plain.payloads\n"),
        core(
            "encoding/codec.py",
            '= names["decode"]\n',
            '= names["decode"]\n        self.encode, self.decode = plain.payloads.codec('
            "payload_type, store, fetch, encode_array, decode_array)\n",
        ),
    ),
    "gc-freeze": trick(["paced iris, p99"], core("launch/worker.py", "gc.freeze()", "pass")),
    "gc-threshold": trick(
        ["reset, fresh", "ivm, command"],
        core("launch/worker.py", "gc.set_threshold(20_000)", "pass"),
        core("cli/main.py", "gc.set_threshold(20_000)", "pass"),
    ),
    "switch-interval": trick(
        ["paced ivm, p99", "ivm, fresh"],
        core("launch/worker.py", "sys.setswitchinterval(GIL_TURN_S)", "pass"),
    ),
    "allocator": trick(
        ["evt2, fresh", "evt3, fresh"],
        nodes("dvs/formats/decoder.py", "\nnp.empty(2**23, np.uint8)\n", "\n"),
    ),
    "decoding-threads": trick(
        ["csv", "convert"], nodes("dvs/formats/binary.py", "if not threads:", "if True:")
    ),
    "integer-rows": trick(
        ["npy", "denoise"],
        nodes(
            "dvs/formats/tables/npy.py",
            "plain and integer_rows.suits(",
            "False and integer_rows.suits(",
        ),
    ),
    "lz4-lanes": Trick(
        ["aedat4 bare", "aedat4"],
        [nodes("dvs/formats/aedat/aedat4.py", "if plain_lz4 and (", "if False and (")],
        scored=False,
    ),
    "lazy-bin-events": trick(
        ["npy", "evt2"],
        nodes("dvs/events.py", '"_rows": rows,', '"events": _join(rows),'),
    ),
    "batched-bins": trick(
        ["davis", "ivm"], nodes("dvs/binning/backlog.py", "if most < 2:", "if True:")
    ),
    "ivm-buffers": trick(
        ["vga ivm"], nodes("ivm/seams.py", ", out=self._buffers[name][:total])", ")")
    ),
    "simple-bus": trick(
        ["iris", "fcfs"],
        nodes("aer/arbiter.py", '== ("fcfs", None, None)', "is None"),
    ),
    "prefetch-accumulate": kernel_trick(["npy", "evt3"], no_prefetch("dvs/binning/accumulate.py")),
    "prefetch-survey": kernel_trick(["npy", "evt3"], no_prefetch("dvs/restarts.py")),
    "prefetch-denoise": kernel_trick(["denoise", "evt2"], no_prefetch("filters/noise.py")),
    "prefetch-hot-pixels": kernel_trick(
        ["hot"], nodes("filters/noise.py", "if known.size > _CACHED_PIXELS and", "if False and")
    ),
    "prefetch-selection": kernel_trick(["rested", "evt2"], no_prefetch("dvs/selection.py")),
    "prefetch-retina": kernel_trick(["vga ivm", "ivm"], no_prefetch("ivm/retina.py")),
    "prefetch-decoders": kernel_trick(
        ["evt3", "evt2"],
        nodes(
            "jit/inline.py",
            "from irispipe_nodes.jit.prefetch import prefetch_to_write\n",
            "from plain.kernels import prefetch as prefetch_to_write\n",
        ),
    ),
    "prefetch-arbiter": kernel_trick(
        ["scan", "reset"],
        no_prefetch("aer/requests.py"),
        nodes("aer/grants.py", "> CROWD and handed >= fetched:", "> CROWD and False:"),
    ),
    "vector-tickets": kernel_trick(
        ["scan", "reset"],
        nodes(
            "aer/tickets.py",
            "_count_after = intrinsic(_generate_count_after)",
            "from plain.kernels import count_after as _count_after",
        ),
    ),
    "vector-copy-eight": kernel_trick(
        ["rested", "evt2"], plainly("dvs/selection.py", "jit.vectors", "copy_eight")
    ),
    "vector-fill-two": kernel_trick(
        ["denoise", "evt2"], plainly("filters/noise.py", "jit.vectors", "fill_two")
    ),
    "vector-voter": kernel_trick(["cells"], no_lanes("grove/checkpoints.py", "sum_rows")),
    "vector-training": kernel_trick(
        ["train"], no_lanes("grove/learning.py", "nudge_rows, sum_rows")
    ),
}
