"""Makes the README's picture: `python docs/picture.py`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageDraw, ImageFont

from irispipe import Graph

LABELS = {"binner": "Events", "ivm.flow": "Optic flow", "ivm.intensity": "Intensity"}
WIDTH, HEIGHT, GAP, CAPTION = 240, 180, 8, 26

graph = Graph().add("camera", "dvs.simulator", duration="2s", angular_velocity=[0.2, 0.3, 1.0])
graph.add("binner", "dvs.binner", input="camera").add("ivm", "ivm.worker", input="binner")
for port in LABELS:
    graph.collect(port)
with TemporaryDirectory() as folder:
    outputs = graph.run(out=Path(folder)).outputs

sheet = Image.new("RGB", (3 * WIDTH + 4 * GAP, GAP + HEIGHT + CAPTION), "white")
draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
for index, (port, label) in enumerate(LABELS.items()):
    payload, left = outputs[port][-2], GAP + index * (WIDTH + GAP)
    picture = payload.picture() if port == "binner" else payload
    sheet.paste(Image.fromarray(picture.pixels), (left, GAP))
    draw.text((left + WIDTH / 2, GAP + HEIGHT + CAPTION / 2), label, "black", font, anchor="mm")
sheet.save(Path(__file__).with_name("ivm.png"), optimize=True)
