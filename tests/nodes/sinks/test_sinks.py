import csv
import dataclasses
import io
import json
import socket
from io import BytesIO

import numpy as np
import pytest
from numpy.typing import NDArray
from PIL import Image

from irispipe import Graph, InputError, Payload, RunFailed, Source
from irispipe_nodes.dvs.events import Bin, Events
from irispipe_nodes.dvs.imu import Imu
from irispipe_nodes.picture import Picture
from irispipe_nodes.sinks import csv_rows
from irispipe_nodes.sinks.csv_file import CsvSink
from irispipe_nodes.sinks.png import encode_png
from irispipe_nodes.sinks.png_files import PngSink
from irispipe_nodes.sinks.udp import UdpSink
from tests.nodes.dvs.streams import random_events


class Reading(Payload):
    label: str
    good: bool
    values: NDArray[np.float64]
    extra: int | None = None


class Doubled(Payload):
    value: int
    twice: int = dataclasses.field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "twice", 2 * self.value)


def run(sink, payloads, **settings):
    graph = Graph("sinks")
    graph.feed("feed", payloads)
    graph.add("out", sink, input="feed", **settings)
    return graph.run().out


def cells(**columns):
    file = io.BytesIO()
    csv_rows.write(file, columns)
    return list(csv.reader(io.StringIO(file.getvalue().decode(), newline="")))


def test_fields_become_columns_and_scalars_repeat():
    readings = [Reading("é", True, [0.5, 2]), Reading("", True, []), Reading("b", False, [-1], 7)]
    text = (run("sink.csv", readings) / "out.csv").read_text("utf-8")
    assert text == "label,good,values,extra\né,1,0.5,\né,1,2.0,\nb,0,-1.0,7\n"


def test_numbers_come_back_exactly_on_every_path():
    bits = np.random.default_rng(0).integers(-(2**63), 2**63, 20_000)
    whole = np.array([*bits >> (bits % 64), -(2**63), 2**63 - 1, 0, 9999, 10**4, -(10**8)])
    assert cells(n=whole, on=whole > 0, k=-3) == [
        [f"{n}", f"{n > 0:d}", "-3"] for n in whole.tolist()
    ]
    assert cells(n=whole[-6:], on=whole[-6:] > 0) == cells(n=whole, on=whole > 0)[-6:]
    floats = np.array([*bits.view(float), np.inf, -0.0, 0.1, 1, 2, 3])
    back = np.array(cells(x=floats, n=whole.view("u8")))
    assert np.array_equal(back[:, 0].astype(float), floats, equal_nan=True)
    assert np.array_equal(back[:, 1].astype("u8"), whole.view("u8"))
    assert cells(x=np.float64(0.1), y=np.float32(0.5), on=np.True_) == [["0.1", "0.5", "1"]]


def test_text_stays_text():
    formulas, plain = ["=1+1", " +1", "-a", "@b", "\t=c"], ['a,"b"\r\nc', "x;=1", ""]
    expected = [[f"'{text}"] for text in formulas] + [[text] for text in plain]
    assert cells(text=formulas + plain) == expected
    assert csv_rows.header(["=a", "b"]) == b"'=a,b\n"


def test_arrays_that_make_no_table_are_refused():
    for columns in ({"image": np.zeros((2, 2))}, {"a": np.arange(1), "b": np.arange(2)}):
        with pytest.raises(InputError, match=r"columns\(\) method"):
            cells(**columns)


@pytest.mark.parametrize(
    ("kind", "header"),
    [
        (Reading, "label,good,values,extra"),
        (Bin, "t_start_us,t_end_us,events,on,complete"),
        (Doubled, "value,twice"),
        (Imu, "t_us,ax,ay,az,gx,gy,gz"),
    ],
)
def test_an_empty_stream_leaves_a_header(kind, header):
    class Silent(Source):
        outputs = {"out": kind}

        def generate(self):
            yield from ()

    graph = Graph("empty")
    graph.add("silent", Silent)
    graph.add("out", "sink.csv", input="silent", path="tables/none.csv")
    assert (graph.run().out / "tables/none.csv").read_text() == f"{header}\n"


@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 3)])
def test_every_nth_picture_is_written_with_its_time(shape):
    pixels = np.random.default_rng(0).integers(0, 256, (5, *shape))
    folder = run("sink.png", [Picture(10 * n, pixels[n]) for n in range(5)], every=3) / "out"
    assert (folder / "times.csv").read_text() == "file,t_us\n000000.png,0\n000001.png,30\n"
    with Image.open(folder / "000001.png") as second:
        assert np.array_equal(second, pixels[3])


@pytest.mark.parametrize("shape", [(1, 1), (1, 9, 3), (2, 1), (33, 70), (66, 50, 3)])
def test_smooth_and_sparse_pictures_read_back_exactly(shape):
    random = np.random.default_rng(0)
    smooth = random.integers(-1, 2, shape).cumsum(axis=0) + random.integers(0, 256, shape[1:])
    sparse = 255 * (random.random(shape) > 0.1)
    for pixels in (smooth.astype(np.uint8), sparse.astype(np.uint8)[:, ::-1]):
        Image.open(BytesIO(file := encode_png(pixels))).verify()
        assert np.array_equal(Image.open(BytesIO(file)), pixels)


def test_a_large_picture_of_noise_is_stored_as_it_is():
    pixels = np.random.default_rng(0).integers(0, 128, (720, 1280, 3), np.uint8)
    assert len(file := encode_png(pixels)) > pixels.size
    assert np.array_equal(Image.open(BytesIO(file)), pixels)


def test_a_picture_of_no_pixels_is_refused():
    with pytest.raises(RunFailed, match="no pixels"):
        run("sink.png", Picture(0, np.zeros((0, 4), np.uint8)))


def test_a_payload_with_no_picture_is_refused_before_the_run():
    with pytest.raises(InputError, match="Events, which has no picture"):
        run("sink.png", Events.none(2, 2))


class Oddities(Payload):
    speed: float
    values: NDArray[np.float32]
    tag: bytes


def datagram_of(payload):
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(30)
        run("sink.udp", payload, port=receiver.getsockname()[1])
        return json.loads(receiver.recv(2**16))


def test_a_datagram_is_strict_json():
    sent = datagram_of(Oddities(np.nan, [0.5, np.inf], b"\xff"))
    assert (sent["speed"], sent["values"], sent["tag"]) == (None, [0.5, None], "ff")


def test_only_the_columns_need_fit_a_datagram():
    events = random_events(20_000, 1000, 640, 480)
    assert datagram_of(Bin.of(events, 0, 1000))["events"] == 20_000
    with pytest.raises(RunFailed, match="fit a datagram"):
        datagram_of(events)


def test_a_gap_before_the_datagrams_is_warned_of():
    sink = UdpSink(port=1)
    sink.on_gap("in")
    assert "lost upstream" in sink.context.warnings[0]


@pytest.mark.parametrize("kind", [CsvSink, PngSink])
def test_a_gap_is_warned_of(kind):
    sink = kind(path="results")
    sink.on_gap("in")
    assert sink.context.warnings == ["results is incomplete: data was lost upstream."]
