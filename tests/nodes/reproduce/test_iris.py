import csv
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from irispipe.cli.main import main
from irispipe_nodes.datasets.cifar import read_cifar
from irispipe_nodes.datasets.loading import SHAPES, load_dataset
from irispipe_nodes.grove.model import Model
from irispipe_nodes.reproduce import iris_experiments, iris_hardware, iris_report


@pytest.mark.parametrize("options", iris_experiments.VARIANTS.values())
def test_scoring_whole_frames_agrees_with_streaming_them(options):
    test = load_dataset(SHAPES, "test").select(["ring", "cross", "triangle"])
    model = Model.train(test.select(count=100), "paper", ferns=6, tests=5, **options)
    dense = iris_experiments.accuracy_by_ferns(
        model, iris_experiments.ranks_by_pixel(test), test.labels
    )
    assert dense[-1] == np.mean(model.classify(test)[0] == test.labels)


def test_the_report_on_noise_that_stands_in_for_cifar(monkeypatch):
    records = np.random.default_rng(0).integers(0, 256, (20, 3073), np.uint8)
    records[:, 0] = np.arange(20) % 10
    for name in ("data_batch_1.bin", "test_batch.bin"):
        records.tofile(name)
    misread = read_cifar([Path("test_batch.bin")], interleaved=True)
    assert misread.images[3, 0, 1] == records[3, 4:7].sum()
    monkeypatch.setattr(iris_report, "DEFAULT_METHOD", "paper")
    monkeypatch.setattr(iris_experiments, "TESTS", [8])
    monkeypatch.setattr(iris_hardware, "FRAMES", 20)
    arguments = ["reproduce", "iris", ".", "--out", "out", "--seeds", "2"]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    report = Path("out/report.md").read_text("utf-8")
    assert "Read as gray, **0 of 20 cells match**" in result.stdout
    assert "**does not match**" in report
    assert "| Grove, voting | 512×512, 100×10 | 888,832 | 531,088 |" in report
    assert len(list(Path("out").glob("*.png"))) == report.count("![") == 4
    rows = list(csv.DictReader(Path("out/sizes.csv").read_text("utf-8").splitlines()))
    assert {row["variant"] for row in rows if row["ferns"] == "80"} == {"forest, voting"}
    assert CliRunner().invoke(main, arguments).exit_code == 2


def test_missing_data_names_the_command_that_fetches_it():
    result = CliRunner().invoke(main, ["reproduce", "iris", "absent"])
    assert (result.exit_code, "irispipe data cifar10" in result.stderr) == (2, True)
