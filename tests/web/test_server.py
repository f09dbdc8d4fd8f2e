"""The HTTP server: authorisation, limits, ports and opening the browser."""

import json
import queue
import socket
import stat
import sys
import webbrowser
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from nearkin.web.protocol import decode_reply
from nearkin.web.server import MAX_REQUEST_BYTES, Server


@pytest.fixture
def client(lesson, start_server):
    base_url, token = start_server(lesson).url.split("?token=")
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(base_url=base_url, headers=headers, trust_env=False) as http_client:
        yield http_client


def create_answer_message(lesson):
    return {"type": "answer", "a": 0, "b": 3, "verdict": "same", "revision": lesson.revision}


@pytest.mark.parametrize(
    "headers",
    [
        {"Authorization": ""},
        {"Authorization": "Bearer wrong"},
        {"Authorization": "Bearer é".encode()},
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example:80"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_unauthorized_request_cannot_read_or_write(client, lesson, headers):
    for message in ({"type": "get_items", "ids": [0]}, create_answer_message(lesson)):
        assert client.post("message", json=message, headers=headers).status_code == 403
    assert lesson.answers == []
    assert client.post("message", json=create_answer_message(lesson)).status_code == 200
    assert len(lesson.answers) == 1


def test_only_static_assets_are_served_on_allowed_hosts(client):
    assert "frame-ancestors 'none'" in client.get("").headers["Content-Security-Policy"]
    assert client.get("", headers={"Host": "localhost:9000"}).status_code == 200  # An SSH tunnel.
    assert client.get("", headers={"Host": "other.example"}).status_code == 403
    for name in ("server.py", "%2e%2e", "..%2fserver.py"):
        assert client.get(name).status_code == 404


def test_oversized_request_is_rejected(client, lesson):
    body = json.dumps(create_answer_message(lesson)).encode()
    response = client.post("message", content=body.ljust(MAX_REQUEST_BYTES + 1))
    assert response.status_code == 413
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert lesson.answers == []
    assert client.post("message", content=body.ljust(MAX_REQUEST_BYTES)).status_code == 200


def test_invalid_json_gets_error_reply(client):
    bodies = [b"", b"{", b"\xff", b'{"radius": NaN}', b"[" * 100_000, b'{"x":' + b"[" * 100_000]
    for body in [*bodies, b'{"type": "search_keywords", "text": "\xff"}']:
        assert "malformed" in decode_reply(client.post("message", content=body).content)["error"]


def test_port_in_use_falls_back_to_free_port(lesson, start_server, capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        server = start_server(lesson, port=port)
    output = capsys.readouterr()
    assert server.url.startswith(f"http://127.0.0.1:{server.port}/") and server.port != port
    assert server.url in output.out and str(port) in output.err
    assert httpx.get(server.url, trust_env=False).status_code == 200


def test_token_is_not_on_browser_command_line(lesson, start_server, monkeypatch):
    opened_urls = queue.Queue()
    monkeypatch.setattr(webbrowser, "open", opened_urls.put)
    server = start_server(lesson)
    server.open_browser()
    url = opened_urls.get(timeout=30)
    redirect_path = Path.from_uri(url)
    assert server.url.split("token=")[1] not in url
    assert server.url in redirect_path.read_text()
    assert sys.platform == "win32" or stat.S_IMODE(redirect_path.stat().st_mode) == 0o600
    server.close()
    assert not redirect_path.exists()


def test_show_returns_in_marimo(lesson, monkeypatch):
    monkeypatch.setitem(sys.modules, "marimo", SimpleNamespace(running_in_notebook=lambda: True))
    monkeypatch.setattr(Server, "wait", lambda _: pytest.fail("show() blocked"))
    with lesson.show(port=0, browser=False) as server:
        assert httpx.get(server.url, trust_env=False).status_code == 200
