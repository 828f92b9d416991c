"""The names that users import: the short ones, and all that the docs of release 0.1.0 teach."""

import ast
import inspect
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import irispipe
import irispipe_nodes
from irispipe import Graph
from irispipe.registry import PAYLOADS
from tests.reference import built_in

RELEASED = {
    "irispipe": (
        "Duration Emit Facts Gap Graph Input InputError InputFile InputPath Interrupted NamedBy "
        "Node Packet Payload Progress Result RunFailed SameAs Service Source Yields csv_cell "
        "freeze setting write_report"
    ),
    "irispipe.cli": "run_graph run_options",
    "irispipe_nodes.aer.link": "Design Link Receiver",
    "irispipe_nodes.cpa.assembly": "listing",
    "irispipe_nodes.cpa.chips": "SCAMP5",
    "irispipe_nodes.cpa.fused": "Fused",
    "irispipe_nodes.cpa.interpreter": "Interpreter",
    "irispipe_nodes.cpa.resources": "assess",
    "irispipe_nodes.cpa.tracing": "trace where",
    "irispipe_nodes.dvs.calibration": "Calibration",
    "irispipe_nodes.dvs.count_windows": "CountWindows",
    "irispipe_nodes.dvs.events": "Bin Events",
    "irispipe_nodes.dvs.imu": "Imu",
    "irispipe_nodes.dvs.motion": "Pose matrix",
    "irispipe_nodes.dvs.pixels": "PixelArray",
    "irispipe_nodes.dvs.recording": "Recording",
    "irispipe_nodes.dvs.simulator": "Simulator",
    "irispipe_nodes.dvs.triggers": "Trigger Triggers",
    "irispipe_nodes.dvs.windows": "bin_events",
    "irispipe_nodes.filters.noise": "BackgroundActivity",
    "irispipe_nodes.grove.estimator": "GroveClassifier",
    "irispipe_nodes.grove.verdicts": "Scores Verdicts",
    "irispipe_nodes.iris.firings": "Exposures Firings Labels",
    "irispipe_nodes.iris.noise": "Noise",
    "irispipe_nodes.iris.sensor": "Sensor",
    "irispipe_nodes.iris.sources": "load_dataset",
    "irispipe_nodes.iris.timer": "Timings",
    "irispipe_nodes.ivm.metric": "METRIC",
    "irispipe_nodes.ivm.model": "Model",
    "irispipe_nodes.ivm.operators": "advect",
    "irispipe_nodes.ivm.paper": "Axis",
    "irispipe_nodes.ivm.rotation": "Orientation Rotation",
    "irispipe_nodes.ivm.tracker": "Tracker",
    "irispipe_nodes.ivm.worker": "Worker",
    "irispipe_nodes.load.nodes": "Blob",
    "irispipe_nodes.picture": "Picture",
    "irispipe_nodes.recordings.writers": "write",
}


@pytest.mark.parametrize("module", RELEASED)
def test_every_import_that_the_released_docs_teach_works(module):
    for name in RELEASED[module].split():
        found = pkgutil.resolve_name(f"{module}:{name}")
        if name in irispipe_nodes.__all__:
            assert found is getattr(irispipe_nodes, name)


@pytest.mark.parametrize("package", [irispipe, irispipe_nodes], ids=lambda it: it.__name__)
def test_each_short_name_loads_what_type_checkers_are_told(package):
    [block] = [it for it in ast.parse(inspect.getsource(package)).body if isinstance(it, ast.If)]
    declared = {name.asname: f"{it.module}:{name.name}" for it in block.body for name in it.names}
    assert sorted(declared) == sorted(package.__all__) == dir(package)
    for name, reference in declared.items():
        assert getattr(package, name) is pkgutil.resolve_name(reference)
    with pytest.raises(AttributeError, match="no attribute 'Nothing'"):
        _ = package.Nothing


def test_every_built_in_payload_has_a_short_import():
    payloads = built_in(PAYLOADS)
    assert "Events" in payloads
    assert {name: getattr(irispipe_nodes, name) for name in payloads} == payloads


def test_importing_the_packages_loads_neither_numba_nor_numpy():
    program = "import sys, irispipe, irispipe_nodes; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert loaded & {"irispipe_nodes", "numba", "numpy"} == {"irispipe_nodes"}


@pytest.mark.parametrize("run", [Graph().run, Graph().run_async], ids=["run", "run_async"])
def test_run_shows_the_arguments_that_the_docs_list(run):
    parameters = inspect.signature(run).parameters
    documented = ["out", "processes", "duration", "overwrite", "host", "clock", "trace"]
    assert list(parameters) == [*documented, "in_caller"]
    assert parameters["clock"].default == "real"


def test_run_refuses_an_unknown_argument():
    with pytest.raises(TypeError, match="'proceses'"):
        Graph().add("source", "load.source", count=1).run(proceses="one")
    assert not Path("runs").exists()
