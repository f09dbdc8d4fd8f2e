"""Install nearkin into `.venv` beside this file, then run a task. It needs only Python 3.14+.

python run.py demo [OPTIONS]    open the demo page
python run.py test [OPTIONS]    run the tests; the options go to pytest
python run.py check             run ruff, mypy and the layer check
python run.py install-models    add PyTorch and what the tests of pretrained models need
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

MIN_PYTHON_VERSION = (3, 14)

ROOT = Path(__file__).resolve().parent
VENV_DIRECTORY = ROOT / ".venv"
BIN_DIRECTORY = VENV_DIRECTORY / ("Scripts" if os.name == "nt" else "bin")

# For each task: the arguments of `pip install`, and the commands to run.
TASKS = {
    "demo": (["-e", "."], [["nearkin", "demo"]]),
    "test": (
        ["-e", ".[frames,notebook,dask]", "--group", "test"],
        [["pytest", "-n", "auto", "--maxprocesses=4"]],
    ),
    "check": (
        ["-e", ".", "--group", "lint"],
        [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
    ),
    "install-models": (["-e", ".[all]", "--group", "reference-models"], []),
}


def run_program(program, *arguments):
    exit_code = subprocess.call([BIN_DIRECTORY / program, *arguments], cwd=ROOT)
    if exit_code:
        sys.exit(exit_code)


def create_environment():
    """Create `.venv`, replacing one that another Python version or directory created."""
    stamp = VENV_DIRECTORY / "created-for"
    expected = f"{sys.version_info[:2]} {ROOT!a}"
    if not stamp.exists() or stamp.read_text() != expected:
        venv.create(VENV_DIRECTORY, clear=stamp.exists(), with_pip=True, symlinks=os.name != "nt")
        stamp.write_text(expected)


def install_dependencies(task):
    """Install what `task` needs, unless that was done for the current pyproject.toml."""
    stamp = VENV_DIRECTORY / f"installed-{task}"
    expected = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if not stamp.exists() or stamp.read_text() != expected:
        print(f"Installing into {VENV_DIRECTORY}; this happens once.", file=sys.stderr)
        run_program("python", "-m", "pip", "install", "--quiet", *TASKS[task][0])
        stamp.write_text(expected)


def main(task=None, *options):
    if task not in TASKS or sys.version_info < MIN_PYTHON_VERSION:
        sys.exit(__doc__)
    create_environment()
    install_dependencies(task)
    for command in TASKS[task][1]:
        run_program(*command, *options)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
