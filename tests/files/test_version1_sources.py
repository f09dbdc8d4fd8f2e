"""A lesson of release 0.1.0 resumes from its unchanged source, however that is read today.

That release read each of these sources differently: periods and durations as integers, a row of
data as the header, and a row of units as the names.
"""

import shutil
from pathlib import Path

import pytest

from nearkin.cli.app import run_command

FIXTURE_DIRECTORY = Path(__file__).parent / "version1"


@pytest.mark.parametrize(
    ("source", "row_count"), [("typed.parquet", 8), ("headerless.csv", 6), ("units.csv", 9)]
)
def test_unchanged_source_resumes_its_lesson(tmp_path, monkeypatch, source, row_count):
    shutil.copytree(FIXTURE_DIRECTORY, tmp_path, dirs_exist_ok=True)
    served = []

    def record_lesson(lesson, **options):
        answers = [(answer.a, answer.b, answer.verdict) for answer in lesson.answers]
        served.append((len(lesson), lesson.retired, answers))

    monkeypatch.setattr("nearkin.web.serve", record_lesson)
    assert run_command(["teach", str(tmp_path / source)]) == 0
    assert served == [(row_count, 0, [(1, 2, "same"), (4, 5, "different")])]
