"""Follow the manual's TLS setup verbatim, on the loopback address."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

MANUAL_PATH = Path(__file__).parents[2] / "docs" / "integrations.md"

pytestmark = pytest.mark.skipif(
    not (shutil.which("openssl") and shutil.which("sh")), reason="the recipe needs openssl and sh"
)


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def list_process_tree(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def list_listening_addresses(process):
    sockets = (s for member in list_process_tree(process) for s in member.net_connections())
    return [s.laddr for s in sockets if s.status == psutil.CONN_LISTEN]


def test_documented_tls_setup_accepts_only_key_holders(tmp_path):
    port = find_free_port()
    text = MANUAL_PATH.read_text(encoding="utf-8").replace("8786", str(port))
    pairs, keys, settings, scheduler, worker = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {name: value for name, value in os.environ.items() if not name.startswith("DASK_")}
    env |= {"HOME": str(tmp_path), "PATH": path, "HOST": "127.0.0.1", "HERE": "127.0.0.1"}

    def run_shell(script, **changes):
        options = {"env": env | changes, "cwd": tmp_path, "capture_output": True, "text": True}
        return subprocess.run(["sh", "-ec", script], **options, timeout=120)

    (tmp_path / "places").mkdir()
    for number, latitudes in enumerate([[48.0, 10.0], [48.0001]]):
        frame = pd.DataFrame({"lat": latitudes, "lon": 2.0})
        frame.to_parquet(tmp_path / "places" / f"{number}.parquet")
    assert run_shell(keys + settings).returncode == 0

    servers = [
        subprocess.Popen(["sh", "-c", f"exec {line}"], env=env, cwd=tmp_path)
        for line in (scheduler, worker)
    ]
    try:
        deadline = time.monotonic() + 60
        while ("127.0.0.1", port) not in list_listening_addresses(
            servers[0]
        ) and time.monotonic() < deadline:
            time.sleep(0.1)
        process = run_shell(pairs)
        assert process.returncode == 0, process.stderr
        result = pd.read_csv(tmp_path / "duplicates.csv")
        assert result[["left", "right"]].to_numpy().tolist() == [[0, 2]]
        assert {
            address.ip for server in servers for address in list_listening_addresses(server)
        } == {"127.0.0.1"}

        # A client with no key, and then a client with a different key.
        (tmp_path / "other").mkdir()
        for script in (pairs, keys + settings + pairs):
            refused = run_shell(script, HOME=str(tmp_path / "other"))
            assert refused.returncode == 1
            assert re.search(r"cannot connect .*(no TLS key|certificate)", refused.stderr)
    finally:
        members = [member for server in servers for member in list_process_tree(server)]
        for member in members:
            member.kill()
        for server in servers:
            server.wait()
