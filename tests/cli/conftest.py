"""Run the command in this process, in an empty directory."""

import csv
import io
from typing import NamedTuple

import pytest

from nearkin.cli.app import run_command


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.code == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))

    def get_column(self, name):
        return [row[name] for row in self.rows]


@pytest.fixture
def nearkin(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run_nearkin(*arguments):
        capsys.readouterr()
        return CommandResult(run_command(list(map(str, arguments))), *capsys.readouterr())

    return run_nearkin


@pytest.fixture
def mock_serve(monkeypatch):
    """Replace the web server: after `mock_serve(callback)`, `teach` calls `callback(lesson)`."""

    def set_callback(callback=lambda lesson: None):
        monkeypatch.setattr("nearkin.web.serve", lambda lesson, **options: callback(lesson))

    set_callback()
    return set_callback
