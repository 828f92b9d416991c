"""Runs across two hosts, with real namespaces, a shifted clock and a cut link."""

import shutil
import signal
import time
from pathlib import Path

import pytest

from irispipe.edges.keys import create_keys
from tests.kit import Command, counts, is_gone, kit, logged, pid_of, wait_until
from tests.runtime.network import Network


@pytest.fixture
def network(root):
    with Network() as network:
        yield network


def there_and_back(**source):
    return {
        "source": {"type": kit("LoggedClock"), "host": "near", "speed": 1, "words": 2000, **source},
        "relay": {"type": kit("Logged"), "host": "far", "input": "source"},
        "sink": {"type": kit("Logged"), "host": "near", "input": "relay", "process": "own"},
    }


@pytest.mark.parametrize("order", [("near", "far"), ("far", "near")])
def test_hosts_start_in_any_order_and_write_one_summary(network, order):
    network.deploy(there_and_back(count=300))
    with network.run(order[0]) as first:
        wait_until(lambda: "Waiting for host" in first.stderr)
        with network.run(order[1]) as second:
            assert (first.finish(), second.finish()) == (0, 0)
    assert logged("sink") == list(range(300))
    for key in ("nodes", "edges", "paths"):
        assert first.summary[key] == second.summary[key]
    assert first.summary["wall_s"] < 3600
    for edge in first.summary["edges"]:
        assert counts(edge) == (300, 300, 0, 0)
        # The clocks are a day apart, and an uncorrected figure would show it.
        assert abs(edge["latency_us"]["mean"]) < 3600e6
        assert 0 < edge["clock_error_us"] < 3600e6


def test_a_short_cut_loses_nothing_and_ctrl_c_on_one_host_drains_both(network):
    network.deploy(there_and_back())
    with network.run("near") as near, network.run("far") as far:
        wait_until(lambda: logged("sink"))
        with network.cut():
            time.sleep(1)
        before = len(logged("sink"))
        wait_until(lambda: len(logged("sink")) > before + 200)
        far.process.send_signal(signal.SIGINT)
        assert (near.finish(), far.finish()) == (130, 130)
    arrived = logged("sink")
    assert arrived == list(range(len(arrived)))
    assert {counts(edge) for edge in near.summary["edges"]} == {(len(arrived), len(arrived), 0, 0)}


def test_a_long_cut_fails_the_run_on_both_hosts(network):
    network.deploy(there_and_back())
    with network.run("near") as near, network.run("far") as far:
        wait_until(lambda: logged("sink"))
        with network.cut():
            assert (near.finish(), far.finish()) == (1, 1)
    assert "lost the link to host 'far' (node 'relay')" in near.summary["error"]["message"]
    assert "lost the link to host 'near'" in far.summary["error"]["message"]
    assert not any(edge["exact"] for edge in near.summary["edges"])
    assert all(is_gone(pid_of(name)) for name in ("source", "relay", "sink"))


def test_a_death_on_one_host_is_named_on_both(network):
    network.deploy(there_and_back())
    kill = ("--set", "relay.fault=kill", "--set", "relay.at=50")
    with network.run("near") as near, network.run("far", "graph.toml", *kill) as far:
        assert (near.finish(), far.finish()) == (1, 1)
    for summary in (near.summary, far.summary):
        assert (summary["error"]["host"], summary["error"]["nodes"]) == ("far", ["relay"])
        assert summary["edges"][0]["delivered"] == 51


def test_strangers_are_refused_with_the_reason_and_the_right_host_still_joins(network):
    nodes = there_and_back(count=5)
    network.deploy(nodes)
    network.deploy(
        nodes | {"more": {"type": "load.sink", "host": "far", "input": "relay"}}, "other.toml"
    )
    for folder, host in (("stranger", "far"), ("misled", "near")):
        shutil.copytree("keys", f"{folder}/keys", ignore=shutil.ignore_patterns(f"{host}.*"))
        create_keys(Path(folder, "keys"), host)
        network.deploy(nodes, f"{folder}/graph.toml")
    callers = {
        "stranger/graph.toml": ("it does not know this host's key", "its key is unknown"),
        "misled/graph.toml": ("did not prove to hold the expected key", "CURVE handshake"),
        "other.toml": ("it has another deployment",) * 2,
    }
    with network.run("near") as near:
        for index, (file, (told, noted)) in enumerate(callers.items()):
            with network.run("far", file, out=f"caller{index}") as caller:
                assert caller.finish() == 2
            assert told in caller.stderr
            wait_until(lambda noted=noted: noted in near.stderr)
        with network.run("far") as far:
            assert (near.finish(), far.finish()) == (0, 0)
    assert logged("sink") == [0, 1, 2, 3, 4]


def test_without_hosts_nothing_listens_beyond_the_machine(network):
    network.deploy(there_and_back())
    with Command("graph.toml", "--processes", "each", prefix=network.prefix("near")):
        wait_until(lambda: logged("sink"))
        listening = network.do("near", "ss --no-header --listening --numeric --tcp --udp")
    assert all("127.0.0.1:" in line for line in listening.splitlines())
