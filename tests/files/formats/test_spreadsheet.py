"""Workbooks keep the type of each cell."""

import datetime as dt
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import xlsxwriter

from nearkin import InputError, TooLargeError
from nearkin.files.options import ReadOptions
from nearkin.files.reading import read

FIXTURES = Path(__file__).parent / "fixtures"


def save_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize("decimal", [None, ","])
def test_numbers_beside_text_are_not_parsed_again(tmp_path, decimal):
    rows = [["mass", "tags"], [1.234, "1,5"], ["n/a", "2,5"], [12.125, "3,5"], ["0,5", "4,5"]]
    table = read(save_workbook(tmp_path / "a.xlsx", data=rows), ReadOptions(decimal=decimal)).table
    np.testing.assert_array_equal(table.get_numbers("mass"), [1.234, np.nan, 12.125, 0.5])


def test_times_and_durations_are_seconds(tmp_path):
    seconds = [5400, 93_784.5, 4_000_000, -90]
    rows = [["run", dt.timedelta(seconds=value), dt.timedelta(seconds=value)] for value in seconds]
    rows[0][2] = dt.time(1, 30)
    table = read(save_workbook(tmp_path / "a.xlsx", data=[["name", "took", "mixed"], *rows])).table
    assert table.get_strings("took") == ["1:30:00", "26:03:04.500000", "1111:06:40", "-0:01:30"]
    assert table.get_times("took").tolist() == table.get_times("mixed").tolist() == seconds


def test_first_table_is_read_and_reported(tmp_path):
    sheets = {"cover": [["Made by Ann"]], "one": [["x", "y"], [1, 2]], "two": [["z"], [1.234]]}
    path = save_workbook(tmp_path / "a.xlsx", **sheets)
    result = read(path)
    assert result.table.names == ["x", "y"]
    assert "'one'" in result.notes[0] and "'two'" in result.notes[0]
    assert read(path, ReadOptions(sheet="Two")).table.get_numbers("z").tolist() == [1.234]
    with pytest.raises(InputError, match="no sheet 'three'"):
        read(path, ReadOptions(sheet="three"))


@pytest.mark.parametrize("skip_rows", [None, 3])
def test_titles_repeats_and_notes_are_skipped(tmp_path, skip_rows):
    header = [None, "name", "mass"]
    rows = [[], [None, "Survey"], [], header, [None, "a", 1], header, [None, "b", 2.5], []]
    path = save_workbook(tmp_path / "a.xlsx", data=[*rows, [None, "Source: own survey"]])
    table = read(path, ReadOptions(skip_rows=skip_rows)).table
    assert table.get_column("mass").to_objects() == [1, 2.5]
    assert (table.names, table.locate_row(1)) == (["name", "mass"], "line 7")


@pytest.mark.parametrize(("is_1904", "serial"), [(False, 43831), (True, 42369)])
def test_unformatted_serials_are_dates(tmp_path, is_1904, serial):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"date_1904": is_1904}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["StartDate", "left", "salary"])
        sheet.write_row(1, 0, [serial, serial + 1, serial])
        sheet.write_row(2, 0, [serial + 0.5, None, serial])
        sheet.write(2, 1, serial + 2, workbook.add_format({"num_format": "dd/mm/yyyy"}))
    table = read(tmp_path / "a.xlsx").table
    assert table.get_strings("StartDate") == ["2020-01-01", "2020-01-01 12:00:00"]
    assert table.get_strings("left") == ["2020-01-02", "2020-01-03"]
    assert table.get_strings("salary") == [str(serial)] * 2


def test_dates_before_1900_are_not_times_of_day(tmp_path):
    days = [dt.date(1850, 3, 4), dt.datetime(1899, 5, 6, 7, 8), dt.date(2000, 1, 1)]
    rows = [[None, "day", "time", "x"], *([None, day, dt.time(0), -5] for day in days)]
    table = read(save_workbook(tmp_path / "a.xlsx", cover=[["Title"]], data=[[], *rows])).table
    assert [column.to_objects() for column in table.columns.values()] == [
        days,
        [dt.time(0)] * 3,
        [-5] * 3,
    ]


@pytest.mark.parametrize("epoch", [1900, 1904])
def test_xls_serials_follow_the_epoch_flag(epoch):
    table = read(FIXTURES / f"epoch-{epoch}.xls").table
    assert table.get_strings("date") == ["2020-01-01", "2020-01-02"]


@pytest.mark.parametrize(("value", "number_format"), [(-1e20, "yyyy-mm-dd"), (1e20, "[h]:mm")])
def test_date_out_of_range_is_refused(tmp_path, capfd, value, number_format):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(1, 0, ["day", 1])
        sheet.write(3, 0, value, workbook.add_format({"num_format": number_format}))
    with pytest.raises(InputError, match=r"row 4 of sheet 'Sheet1'.*out of range"):
        read(tmp_path / "a.xlsx")
    assert capfd.readouterr().err == ""


def test_shared_string_counts_once_for_each_cell(tmp_path, monkeypatch):
    monkeypatch.setattr("nearkin.files.formats.spreadsheet_limits.CHUNK_BYTES", 300)
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        workbook.add_worksheet().write_column(0, 0, ["text", *["x" * 10_000, "y"] * 100])
    monkeypatch.setattr("nearkin.files.limits.MAX_TEXT_BYTES", 1_010_000)
    assert len(read(tmp_path / "a.xlsx").table) == 200
    monkeypatch.setattr("nearkin.files.limits.MAX_TEXT_BYTES", 1_000_000)
    with pytest.raises(TooLargeError, match="bytes of text once unpacked"):
        read(tmp_path / "a.xlsx")
