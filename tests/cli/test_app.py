"""Shell conventions: help, pipes, signals, terminals and protected inputs."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

COMMANDS = [
    "demo",
    "teach",
    "export",
    "index",
    "search",
    "pairs",
    "pivots",
    "add",
    "remove",
    "info",
    "match",
]
NEARKIN = [sys.executable, "-m", "nearkin"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX pipes and signals")


def list_imported_modules(*arguments):
    script = "import sys; from nearkin.cli.app import run_command; "
    script += "assert not run_command(sys.argv[1:]); print(*sys.modules)"
    completed = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, check=True
    )
    return set(completed.stdout.decode().split())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(nearkin, command):
    assert f"\n    nearkin {command}" in nearkin(command, "--help").out


def test_version_option(nearkin):
    assert nearkin("--version").out.startswith("nearkin 0.")


def test_help_and_string_search_import_no_heavy_library(nearkin):
    Path("names.txt").write_text("Ann\nBo\n")
    nearkin("index", "names.txt", "-o", "names.nk")
    assert not {"numpy", "rich"} & list_imported_modules("--help")
    heavy = {"sklearn", "scipy.sparse", "pandas", "duckdb", "PIL"}
    assert not heavy & list_imported_modules("search", "names.nk", "An")


def test_stdin_input_and_utf8_pipe_output():
    command = [*NEARKIN, "pairs", "-", "--radius", "1"]
    completed = subprocess.run(
        command, input="name\nniño\nnino\n".encode(), capture_output=True, check=True
    )
    assert (
        completed.stdout.decode() == "left,right,distance,left_name,right_name\n0,1,1.0,niño,nino\n"
    )


@posix_only
@pytest.mark.parametrize(("cause", "code"), [("closed pipe", 141), ("Ctrl-C", 130)])
def test_streamed_pairs_exit_cleanly_on_signal(tmp_path, cause, code):
    np.save(tmp_path / "same.npy", np.zeros((50_000, 2)))
    command = [*NEARKIN, "pairs", tmp_path / "same.npy", "--radius", "1"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == b"left,right,distance\n"
        if cause == "Ctrl-C":
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        process.stdout.close()
        messages = process.stderr.read()
    assert process.returncode == code
    assert b"Error" not in messages and b"Traceback" not in messages


def test_terminal_output_escapes_control_characters(nearkin, monkeypatch):
    Path("names.csv").write_text(
        "name,\x1b[2Jn\n\x1b]0;x\x07[bold]Ann,1\nBo\x9b,2\n", encoding="utf-8"
    )
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")
    result = nearkin("search", "names.csv", "Bo", "--columns", "name")
    assert r"\x1b]0;x\x07[bold]Ann" in result.out and "," not in result.out
    assert not {"\x1b", "\x07", "\x9b"} & set(result.out + result.err)


@pytest.mark.parametrize(
    "line",
    [
        "search all.nk Ann -o added.csv",
        "search all.nk Ann -o taught.csv",
        "search rows.csv --lesson taught.lesson -o taught.csv",
        "pairs rows.csv --lesson taught.lesson --radius 1 -o taught.csv",
        "pivots rows.csv --lesson taught.lesson -k 1 -o taught.csv",
        "search parts -o parts/one.parquet",
        "search - -o rows.csv",
    ],
)
def test_indirect_inputs_are_not_overwritten(nearkin, mock_serve, monkeypatch, line):
    for name in ("rows.csv", "added.csv", "taught.csv"):
        Path(name).write_text("name\nAnn\nAnna\nBob\n")
    Path("parts").mkdir()
    nearkin("search", "rows.csv", "-o", "parts/one.parquet")
    nearkin("teach", "taught.csv")
    nearkin("index", "rows.csv", "--lesson", "taught.lesson", "-o", "all.nk")
    nearkin("add", "all.nk", "added.csv")
    target = Path(line.split()[-1])
    before = target.read_bytes()
    with Path("rows.csv").open() as redirected:
        monkeypatch.setattr("sys.stdin", redirected)
        assert "never overwritten" in nearkin(*line.split()).err
    assert target.read_bytes() == before
