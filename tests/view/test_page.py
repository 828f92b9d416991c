import http.client
import re
import signal
import socket
import struct
import threading
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner

from irispipe.cli.main import main
from irispipe.view.server import serving
from tests.kit import Command, wait_until, write_deployment
from tests.report.browser import AWKWARD, TAG, open_browser, table_rows


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=30)


def ask(url, path="/", method="GET", **headers):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


def test_the_page_follows_a_run_to_its_end(chromium):
    nodes = {
        "source": {"type": "load.source", "rate_hz": 50, "process": TAG},
        "odd": {"type": AWKWARD, "input": "source", "process": TAG},
        "sink": {"type": "load.sink", "input": "odd.note", "process": TAG},
    }
    with (
        Command(write_deployment(nodes), "--view", "--duration", "120s") as run,
        open_browser(chromium) as (page, requests, errors),
    ):
        wait_until(lambda: re.search(r"http://\S+/\n", run.stderr))
        url = re.search(r"http://127\.0\.0\.1:\d+/", run.stderr)[0]
        page.goto(url)
        page.wait_for_selector("#edges")
        assert page.is_hidden("#state")
        first = table_rows(page, "edges")
        assert [row[0] for row in first] == ["source → odd", "odd → sink"]
        wait_until(lambda: table_rows(page, "edges")[0][5] != first[0][5])
        assert table_rows(page, "paths")[0][0] == "source → sink"
        picture = page.get_attribute("img[alt='odd.frame']", "src")
        wait_until(lambda: page.get_attribute("img[alt='odd.frame']", "src") != picture)
        wait_until(lambda: page.evaluate("document.images[0].naturalWidth") == 10)
        page.wait_for_selector("text=odd.note")
        assert f"text {TAG}" in page.inner_text("#previews")
        assert TAG in page.text_content(".node title")
        assert (page.locator("[onerror]").count(), errors) == (0, [])
        assert all(request.startswith((url, "data:")) for request in requests)
        run.process.send_signal(signal.SIGINT)
        assert run.finish() == 130
        page.wait_for_selector("text=The run has ended")
        assert table_rows(page, "edges")
    assert "Traceback" not in run.stderr


def test_only_reads_addressed_to_loopback_are_answered(capfd):
    with serving({"/": ("text/plain", lambda: b"figures")}) as url:
        assert ask(url) == ask(url, "/?again", Host="localhost:9000") == (200, b"figures")
        for host in ("example.org", "localhost.example.org", "127.0.0.1.example.org:80", ""):
            status, body = ask(url, Host=host)
            assert (status, b"figures" in body) == (403, False)
        assert [ask(url, method=it)[0] for it in ("POST", "PUT", "DELETE")] == [405] * 3
        assert ask(url, "/../summary.json")[0] == 404
    with pytest.raises(ConnectionRefusedError):
        ask(url)
    assert capfd.readouterr() == ("", "")


def test_other_sites_may_not_frame_embed_or_cache_a_page():
    with serving({"/": ("text/html", lambda: b"figures")}) as url, connect(url) as browser:
        browser.sendall(b"HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        with browser.makefile() as response:
            headers, _, body = response.read().lower().partition("\n\n")
    assert body == ""
    assert set(headers.splitlines()) >= {
        "content-type: text/html; charset=utf-8",
        "content-length: 7",
        "cache-control: no-store",
        "x-content-type-options: nosniff",
        "x-frame-options: deny",
        "cross-origin-resource-policy: same-origin",
    }


def test_a_browser_that_stalls_holds_up_neither_others_nor_the_end(capfd):
    pages = {"/": ("text/plain", lambda: b"small"), "/big": ("text/plain", lambda: bytes(2**25))}
    before = set(threading.enumerate())
    with serving(pages) as url:
        silent, stalled = connect(url), connect(url)
        stalled.sendall(b"GET /big HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert stalled.recv(12).endswith(b" 200")
        assert ask(url) == (200, b"small")
    still_waiting = [it for it in set(threading.enumerate()) - before if "request" in it.name]
    assert len(still_waiting) >= 2
    assert all(thread.daemon for thread in still_waiting)
    for browser in (silent, stalled):
        browser.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        browser.close()
    wait_until(lambda: set(threading.enumerate()) <= before)
    assert capfd.readouterr().err == ""


def test_virtual_time_has_no_live_page():
    file = write_deployment({"source": {"type": "load.source"}})
    result = CliRunner().invoke(main, ["run", file, "--view", "--clock", "virtual"])
    assert result.exit_code == 2
    assert "use --report" in result.stderr
