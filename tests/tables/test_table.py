"""Selecting, concatenating, hashing and typing tables."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from nearkin import InputError, UnknownIdError
from nearkin.tables.columns import TextColumn
from nearkin.tables.table import Table, as_table


def to_objects(table):
    return {name: column.to_objects() for name, column in table.columns.items()}


def test_name_is_resolved_whatever_its_case_unless_ambiguous():
    table = Table({"Body  Mass": [1], "a": [2], "A": [3]})
    assert (table.resolve_name("body mass "), table.resolve_name("A")) == ("Body  Mass", "A")
    with pytest.raises(InputError, match="no column ' a'"):
        table.resolve_name(" a")


def test_row_out_of_range_is_named():
    with pytest.raises(UnknownIdError, match="row -1"):
        as_table(["a"]).take_rows([-1])


def test_fingerprints_depend_on_content_not_spelling():
    first = Table({"a": ["3.0", "007", "x y"], "b": ["2024-03-15", "NA", "2024-03-16"]})
    second = Table({"B ": ["15.03.2024", "", "16.03.2024"], "a": ["3", "7", " x  y"]})
    are_equal = first.compute_fingerprints() == second.compute_fingerprints()
    assert are_equal.tolist() == [True, False, True]
    swapped = Table({"a": [1, 2], "b": [2, 1]}).compute_fingerprints()
    assert swapped[0] != swapped[1]


def test_concatenation_matches_names_and_fills_nulls():
    table = Table.concat_rows([Table({"a": [1], "b": ["x"]}), Table({"B": ["y"], "c": [2.5]})])
    assert to_objects(table) == {"a": [1, None], "b": ["x", "y"], "c": [None, 2.5]}


def test_concatenation_keeps_each_cell_type():
    cells = [2**60 + 1, 0.5, "1.10", True, dt.date(2024, 1, 2)]
    table = Table.concat_rows([Table({"a": [cell]}) for cell in cells])
    assert repr(to_objects(table)) == repr({"a": cells})


def test_only_untyped_text_is_converted_to_numbers():
    cells = ["1e-05", "NA"]
    table = Table({"typed": cells, "untyped": TextColumn(cells)}).infer_types()
    assert to_objects(table) == {"typed": cells, "untyped": [1e-5, None]}


def test_frame_round_trips():
    frame = pd.DataFrame(
        {
            "text": ["1.10", None],
            "count": pd.array([2**60 + 1, None], "Int64"),
            "mass": [1.5, np.nan],
            "price": [Decimal("1.25"), Decimal("0.1234567890123456789")],
            "month": pd.period_range("2024-01", periods=2, freq="M"),
            "zoned": pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo"),
            "took": pd.to_timedelta([60, None], "s"),
            "mixed": [1, "a"],
        }
    )
    pd.testing.assert_frame_equal(as_table(frame).to_frame(), frame)


def test_taken_rows_pickle_nothing_of_the_others():
    frame = pd.DataFrame({"a": pd.Categorical(["kept", "secret"]), "b": [["kept"], ["secret", ""]]})
    table = as_table(frame)
    table.compute_fingerprints()
    content = pickle.dumps(table.take_rows([0]))
    assert b"secret" not in content
    assert to_objects(pickle.loads(content)) == {"a": ["kept"], "b": [["kept"]]}
