"""Results are joined to the user's columns, and new rows are read as the lesson's were."""

import stat

import numpy as np
import openpyxl
import pytest

import nearkin as nk
from nearkin.files.export import (
    build_lesson_table,
    export_lesson,
    get_lesson_read_options,
    join_results,
)
from nearkin.files.options import ReadOptions
from nearkin.files.reading import read
from nearkin.tables.ambiguity import AmbiguousInputError
from nearkin.tables.table import Table

ROWS = {"x": [0.5, 0.75, 1.5, 9.5, 9.25, 8.5]}


def save_sheets(path, *names):
    workbook = openpyxl.Workbook()
    for name in names:
        sheet = workbook.create_sheet(name)
        sheet.append(["x", "sheet"])
        sheet.append([1, name])
    workbook.save(path)
    return path


def test_conflicting_name_gets_a_prefix():
    table = Table({"ID": [1], "item_id": [2], "name": ["a"]})
    assert join_results({"id": [0]}, {"": table}).names == ["id", "item_ID", "item_item_id", "name"]


def test_earlier_outcome_can_be_exported():
    lesson = nk.Lesson(ROWS, 2)
    outcome = lesson.outcome
    lesson.answer(0, 1, "different")
    exported = build_lesson_table(lesson, outcome=outcome).get_numbers("group")
    np.testing.assert_array_equal(exported, outcome.labels)
    assert exported[0] == exported[1] and lesson.labels[0] != lesson.labels[1]


def test_export_is_no_more_readable_than_the_lesson(tmp_path):
    with nk.Lesson.create(tmp_path / "a.lesson", ROWS, 2) as lesson:
        export_lesson(lesson, tmp_path / "a.csv")
    assert stat.S_IMODE((tmp_path / "a.csv").stat().st_mode) == 0o600


def test_new_rows_come_from_the_taught_sheet(tmp_path):
    lesson = nk.Lesson(ROWS, 2, reading={"options": {"sheet": "Current"}})
    path = save_sheets(tmp_path / "a.xlsx", "Old", "Current")
    table = read(path, get_lesson_read_options(lesson, path, is_upload=True)).table
    assert table.get_strings("sheet") == ["Current"]


def test_upload_with_several_unknown_sheets_asks_and_reads_no_image(tmp_path):
    lesson, path = nk.Lesson(ROWS, 2), save_sheets(tmp_path / "a.xlsx", "Old", "New")
    assert get_lesson_read_options(lesson, path).sheet is None
    with pytest.raises(AmbiguousInputError) as caught:
        get_lesson_read_options(lesson, path, is_upload=True)
    assert (caught.value.option, caught.value.choices) == ("sheet", ("Old", "New"))
    options = get_lesson_read_options(lesson, path, ReadOptions(sheet="New"), is_upload=True)
    assert options == ReadOptions(sheet="New", read_images=False)
