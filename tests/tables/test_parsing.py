"""Text is parsed as people write numbers, dates and lists; ambiguous text is refused."""

import numpy as np
import pytest

from nearkin import InputError
from nearkin.tables.ambiguity import AmbiguousInputError
from nearkin.tables.notation import Notation
from nearkin.tables.table import Table
from nearkin.tables.text_normalization import fold_text, strip_invisible

DAY = 86_400


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2.124,30", "291,3", "12", "1.000"], [2124.3, 291.3, 12, 1000]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1 234,5", "1\u202f000", "1'234,5"], [1234.5, 1000, 1234.5]),
        (["-.30", "−2", "(3)", "4-", "1e3", " 5 ", "\u200e6"], [-0.3, -2, -3, -4, 1000, 5, 6]),
        (["$1,200.50", "-$3", "4 €", "50%", "１２．５"], [1200.5, -3, 4, 0.5, 12.5]),
        (["NA", "N/A", "--", "***", "#N/A", "", "1"], [*[np.nan] * 6, 1]),
        (["True", "FALSE", "", "true"], [1, 0, np.nan, 1]),
    ],
)
def test_number_spellings(cells, expected):
    np.testing.assert_array_equal(Table({"x": cells}).get_numbers("x"), expected)


def test_shared_unit_is_removed_and_must_not_change():
    table = Table({"x": ["34,6 mm", "NA", "1.200 mm", "7mm"]})
    np.testing.assert_array_equal(table.get_numbers("x"), [34.6, np.nan, 1200, 7])
    assert table.get_parsing_notes("x") == ["column 'x': numbers in 'mm'"]
    with pytest.raises(InputError, match="in 'cm', but was in 'mm'"):
        Table({"x": ["3 cm"]}).get_numbers("x", table.get_notation("x"))


def test_ambiguous_comma_is_settled_by_other_columns_or_refused():
    columns = {"x": ["1,234", "5,678"]}
    with pytest.raises(AmbiguousInputError, match=r"'x'.*'1,234'.*--decimal") as caught:
        Table(columns).get_numbers("x")
    assert (caught.value.option, "--" in caught.value.reason) == ("decimal", False)
    assert Table(columns, notation=Notation(".")).get_numbers("x")[0] == 1234
    table = Table(columns | {"y": ["1,234", "0,5"]})
    assert table.take_rows([0]).select_columns(["x"]).get_numbers("x")[0] == 1.234


def test_grouping_inferred_from_another_column_is_stated():
    table = Table({"x": ["1.250", "2.500"], "y": ["1,5", "2,5"]})
    assert table.get_numbers("x").tolist() == [1250, 2500]
    assert "'1.250' is 1250" in table.get_parsing_notes("x")[0]
    assert table.get_parsing_notes("y") == []


@pytest.mark.parametrize("stray", ["tall", "1_000", "inf", "2,5"])
def test_stray_cell_among_few_numbers_is_refused(stray):
    with pytest.raises(InputError, match=f"'x'.*row 2 has '{stray}'"):
        Table({"x": ["1.5", "2.5", stray]}).get_numbers("x", allow_stray=True)


def test_stray_cells_are_missing_only_while_rare():
    table = Table({"x": ["xx", "yy", *["1"] * 98], "y": ["<2"] * 3 + ["1"] * 97})
    assert np.isnan(table.take_rows([1]).get_numbers("x", allow_stray=True)).all()
    assert "2 cells" in table.get_parsing_notes("x")[0]
    with pytest.raises(InputError, match="row 0 has '<2' and 2 more cells"):
        table.get_numbers("y", allow_stray=True)


@pytest.mark.parametrize(
    "cell",
    ["2024-03-15", "2024/3/15", "15.03.2024", "15/03/2024", "3/15/24 12:00 AM", "15 Mar 2024",
     "March 15th, 2024", "2024-03-15T09:00:00+09:00", "2024年3月15日", "03.15.2024"],
)  # fmt: skip
def test_date_spellings(cell):
    assert Table({"d": [cell]}).get_times("d")[0] == 1710460800


@pytest.mark.parametrize(
    "cell", ["1970-04", "1970/04", "04/1970", "Apr 1970", "April 1970", "1970Q2", "1970年4月"]
)
def test_month_is_its_first_day(cell):
    table = Table({"d": [cell]})
    assert (table.infer_content("d"), table.get_times("d")[0]) == ("date", 90 * DAY)


def test_time_alone_among_dates_is_stray():
    with pytest.raises(InputError, match="row 1 has '09:30'"):
        Table({"d": ["2024-01-02", "09:30", "2024-01-03 09:30"]}).get_times("d")


def test_impossible_dates_are_missing():
    table = Table({"d": ["1848-85-28", "0000-00-00", *["1970-01-02"] * 18]})
    np.testing.assert_array_equal(table.get_times("d", allow_stray=True)[:3], [np.nan, np.nan, DAY])


def test_ambiguous_date_is_refused_unless_a_cell_settles_it():
    with pytest.raises(AmbiguousInputError, match=r"'01/02/2024'.*--dates"):
        Table({"d": ["01/02/2024"]}).get_times("d")
    assert Table({"d": ["01/02/1970", "13/02/1970"]}).get_times("d")[0] == 31 * DAY


@pytest.mark.parametrize(("order", "days"), [(None, 31), ("dmy", 31), ("mdy", 1)])
def test_dotted_date_follows_the_declared_order(order, days):
    assert Table({"d": ["01.02.1970"]}, notation=Notation(dates=order)).get_times("d") == days * DAY


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["59:30", "1:00:10"], [3570, 3610]),
        (["3:45", "1:02:03"], [225, 3723]),
        (["09:00", "09:30:15"], [32_400, 34_215]),
        (["9:00", "1:30 pm"], [32_400, 48_600]),
        (["1:23.5", "0 days 00:02:00", "1 day, 2:00:00"], [83.5, 120, 93_600]),
    ],
)
def test_times_in_one_column_share_a_unit(cells, seconds):
    table = Table({"t": cells})
    assert table.get_times("t").tolist() == seconds
    assert Table({"t": cells[:1]}).get_times("t", table.get_notation("t"))[0] == seconds[0]


@pytest.mark.parametrize(
    ("cells", "content"),
    [
        (["1", "NA", "2.5"], "number"),
        (["12a", "14a"], "text"),
        (["12 mm", "14 cm"], "text"),
        (["12 Main", "14 Main"], "text"),
        (["1001-02", "1002-03"], "text"),
        (["Market 2024", "Junction 2023"], "text"),
        (["true", "False", ""], "boolean"),
        (["[1.0, 0.0]", "[0.5, 2]"], "vector"),
        (['["a","b"]', "['b']", "[]"], "list"),
        (["[1, 2]", "[3]"], "list"),
        (["[bug] crash", "[docs]"], "text"),
        (["", ""], "text"),
    ],
)
def test_content_is_inferred_from_values(cells, content):
    assert Table({"x": cells}).infer_content("x") == content


def test_vectors_and_lists_are_parsed_from_text():
    table = Table({"v": ["[1.0, 0.0]", "[ 0.5  2.\n]"], "s": ['["a","b"]', "['b', 'a']"]})
    assert table.get_vectors("v").tolist() == [[1, 0], [0.5, 2]]
    assert table.get_lists("s") == [["a", "b"], ["b", "a"]]


@pytest.mark.parametrize(
    "name",
    ["Zoë\u00a0Li", "Zoë\u202fLi", "Zoë L\u200bi", "\u200eZoë Li ", "Zoe\u0308 Li", "Zo\u00adë Li"],
)
def test_invisible_characters_are_removed(name):
    assert strip_invisible([name, "👩\u200d💻"]) == ["Zoë Li", "👩\u200d💻"]
    assert fold_text(name) == "zoë li"


def test_printed_sets_are_lists():
    table = Table({"tags": ["{'b', 'a'}", "{'c'}"]})
    assert table.get_lists("tags") == [["a", "b"], ["c"]]
    assert Table({"x": ["{'a': 1}"]}).infer_content("x") == "text"
