"""Run the command in a new process."""

import csv
import subprocess
import sys

NEARKIN = [sys.executable, "-m", "nearkin"]


def run_process(command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def run_nearkin(line, *arguments):
    """Run `nearkin` with the words of `line`, then `arguments`; return its standard output."""
    return run_process([*NEARKIN, *line.split(), *map(str, arguments)])


def parse_csv(output):
    return list(csv.DictReader(output.splitlines(keepends=True)))
