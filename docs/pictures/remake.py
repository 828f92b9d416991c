"""Remakes the manual's pictures from simulated data: `make pictures`, or `ARGS=ivm` for one.

The screenshots need `chromium` on the PATH. They and the study `placement` show real timings, so
run it on an idle machine.
"""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir, contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageOps
from playwright.sync_api import sync_playwright

from irispipe import Graph, plotting
from irispipe_nodes import Sensor, load_dataset

HERE = Path(__file__).resolve().parent
DOCS, ROOT = HERE.parent, HERE.parents[1]
IRISPIPE = [sys.executable, "-m", "irispipe"]
LIVE = """
[nodes]
camera = { type = "dvs.simulator", duration = "1min", speed = 1.0 }
binner = { type = "dvs.binner", input = "camera" }
ivm = { type = "ivm.worker", input = "binner", process = "worker" }
rotation = { type = "sink.csv", input = "ivm.rotation" }
"""


def irispipe(words):
    subprocess.run(IRISPIPE + shlex.split(words), check=True)


def save(png, name, border=0):
    picture = Image.open(BytesIO(png)).convert("RGB")
    ImageOps.expand(picture, border, "silver").save(HERE / name, optimize=True)


@contextmanager
def panels(name, layout, width, height, **options):
    """Give the axes of a sheet of pictures, by their titles, and save the sheet afterwards."""
    png = BytesIO()
    with plotting(width, height) as figure:
        axes = figure.subplot_mosaic(layout, **options)
        for title, panel in axes.items():
            panel.set_title(title, loc="center")
            panel.set_axis_off()
        yield axes
        figure.savefig(png, format="png", dpi=110)
    save(png.getvalue(), name)


def show(panel, pixels):
    panel.imshow(pixels, cmap="gray", vmin=0, vmax=255)


@contextmanager
def browser(width=1100, height=900):
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield chromium.new_page(viewport={"width": width, "height": height})
        chromium.close()


def screenshot(file, name, height):
    with browser(height=height) as page:
        page.goto(Path(file).absolute().as_uri())
        save(page.screenshot(), name, border=2)


def save_examples(page):
    """Save the page's code blocks that begin with a file name."""
    for block, name in re.findall(r"```\w+\n(# (\w+\.\w+)\n.*?)```", page.read_text(), re.DOTALL):
        Path(name).write_text(block)


def commands(page, start):
    """Return the page's commands that start with these words, without the program's name."""
    return re.findall(rf"(?m)^ *irispipe ({start} .*)", page.read_text().replace("\\\n", ""))


def report():
    """The tutorial's overloaded run."""
    save_examples(DOCS / "tutorial.md")
    irispipe("run centre.toml --set finder.work=60ms --set camera.duration=2s --report --out block")
    screenshot("block/report.html", "report.png", 1292)


def live():
    """IVM on a simulated camera."""
    Path("rotation.toml").write_text(LIVE)
    words = ["run", "rotation.toml", "--view"]
    with (
        browser(height=920) as page,
        subprocess.Popen([*IRISPIPE, *words, "--duration=12s"], stderr=subprocess.PIPE) as run,
    ):
        addresses = (re.search(rb"http://127\.0\.0\.1:\d+/", line) for line in run.stderr)
        page.goto(next(filter(None, addresses))[0].decode())
        page.locator("img").first.wait_for()
        page.wait_for_timeout(8000)
        save(page.screenshot(), "live.png", border=2)
        run.communicate()


def sweep():
    page = DOCS / "timing/sweeps.md"
    save_examples(page)
    irispipe(commands(page, "sweep")[0])
    screenshot("grid/report.html", "sweep.png", 690)


def study(name):
    irispipe(commands(DOCS / "timing/studies.md", f"sweep deployments/studies/{name}.toml")[0])
    [plot] = Path("runs").glob("*/plot.png")
    save(plot.read_bytes(), f"{name}.png")


def ivm_outputs(ports, **camera):
    graph = Graph().add("camera", "dvs.simulator", **camera)
    graph.add("binner", "dvs.binner", input="camera").add("ivm", "ivm.worker", input="binner")
    for port in ports:
        graph.collect(port)
    return graph.run(out=False).outputs


def ivm():
    """A camera that turns."""
    ports = ["binner", "ivm.flow", "ivm.intensity", "ivm.panorama"]
    pan_then_roll = [[0, 0, 0.7, 0], [1.4, 0, 0.7, 0], [1.6, 0, 0, 0.8], [2, 0, 0, 0.8]]
    outputs = ivm_outputs(ports, duration="2s", angular_velocity=pan_then_roll)
    layout = [["Events", "Optic flow", "Intensity"], ["Panorama"] * 3]
    with panels("ivm.png", layout, 8, 5) as axes:
        show(axes["Events"], outputs["binner"][-2].picture().pixels)
        show(axes["Optic flow"], outputs["ivm.flow"][-2].pixels)
        show(axes["Intensity"], outputs["ivm.intensity"][-2].pixels)
        show(axes["Panorama"], outputs["ivm.panorama"][-1].pixels)


def depth():
    """A camera that slides sideways through a room."""
    ports = ["binner", "ivm.flow", "ivm.depth"]
    outputs = ivm_outputs(ports, duration="1s", angular_velocity=[0, 0, 0], velocity=[0.8, 0, 0])
    with panels("ivm-depth.png", [["Events", "Optic flow", "Depth"]], 8, 2.3) as axes:
        show(axes["Events"], outputs["binner"][-2].picture().pixels)
        show(axes["Optic flow"], outputs["ivm.flow"][-2].pixels)
        show(axes["Depth"], outputs["ivm.depth"][-2].pixels)


def iris():
    """One image, and the pixels that have fired as its exposure goes on."""
    data = load_dataset("builtin:shapes")
    image = data.images[0]
    firings = Sensor(data.white).expose(image[None])
    counts = {f"{n} fired, {firings.t_ns[n - 1] / 1000:.0f} µs": n for n in (30, 100, 250, 600)}
    with panels("iris.png", [["Image", *counts]], 8, 1.9) as axes:
        show(axes["Image"], image * 255.0 / data.white)
        for title, count in counts.items():
            fired = np.isin(np.arange(image.size), firings.address[:count])
            show(axes[title], 255 * fired.reshape(image.shape))


def grove():
    """The scorer's own plots, behind a slow bus."""
    data = "builtin:moving-shapes"
    graph = Graph().add("camera", "dvs.dataset", data=data)
    graph.add("bus", "aer.arbiter", input="camera", rate_hz=20e3)
    graph.add("voter", "grove.voter", input="bus", model={"data": data, "epochs": 5}, guesses=True)
    graph.add("scorer", "dvs.scorer", input=["voter", "camera.labels"]).run(out="scored")
    for name in ("accuracy", "confusion"):
        shutil.copyfile(f"scored/scorer/{name}.svg", HERE / f"event-grove-{name}.svg")


PICTURES = {make.__name__: make for make in (report, live, sweep, ivm, depth, iris, grove)}
PICTURES |= {name: partial(study, name) for name in ("overload", "early-reset", "placement")}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or PICTURES:
        with TemporaryDirectory() as folder, chdir(folder):
            Path("deployments").symlink_to(ROOT / "deployments")
            PICTURES[chosen]()
