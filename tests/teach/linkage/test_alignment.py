"""Choosing, pairing and normalising columns."""

import datetime

import numpy as np
import pytest
from record_data import (
    compute_f1,
    generate_linked_people,
    generate_people,
    get_matched_pairs,
    list_pairs,
)

import nearkin as nk


@pytest.fixture(scope="module")
def linked_people():
    return generate_linked_people(noise=0.05)


def get_names(matcher):
    return [spec.name for spec in matcher.fields]


def rename_columns(rows, names):
    return [{new: row[old] for old, new in names.items()} for row in rows]


def test_columns_pair_by_content(linked_people):
    first, second, entities = linked_people
    names = {"phone": "a", "city": "b", "born": "c", "last": "d", "first": "e"}
    matcher = nk.Matcher(first, rename_columns(second, names))
    assert set(get_names(matcher)) == {f"{old} = {new}" for old, new in names.items()}
    assert compute_f1(matcher, entities) > 0.97


def test_content_overrules_swapped_headers(linked_people):
    first, second, _ = linked_people
    swapped = [row | {"first": row["last"], "last": row["first"]} for row in second]
    assert get_names(nk.Matcher(first, swapped))[:2] == ["first = last", "last = first"]


def test_parts_of_a_name_join_one_field(linked_people):
    first, second, entities = linked_people
    merged = [{"name": f"{row['first']} {row['last']}", "born": row["born"]} for row in second]
    matcher = nk.Matcher(first, merged)
    assert get_names(matcher) == ["first + last = name", "born"]
    assert compute_f1(matcher, entities) > 0.93


@pytest.mark.parametrize(
    "column_map", [{"first": "City", "last": "city"}, [("first", "city"), ("last", "city")]]
)
def test_column_map_overrules(linked_people, column_map):
    names = get_names(nk.Matcher(*linked_people[:2], column_map=column_map))
    assert "first + last = city" in names


def test_unrelated_tables_are_refused(linked_people):
    with pytest.raises(nk.InputError, match="--map LEFT=RIGHT"):
        nk.Matcher(linked_people[0], {"colour": ["red", "green", "blue"]})


def test_row_counters_are_no_evidence(linked_people):
    first, second = ([{"no": f"R{i}"} | row for i, row in enumerate(t)] for t in linked_people[:2])
    assert "no" not in get_names(nk.Matcher(first, second)) + get_names(nk.Matcher(first))
    assert "no" in get_names(nk.Matcher(first, second, column_map={"no": "no"}))


def test_foreign_key_is_evidence():
    customers = {"id": list(range(1, 61))}
    invoices = {"customer_id": np.random.default_rng(0).integers(1, 61, 200)}
    matcher = nk.Matcher(customers, invoices)
    left, right, _ = matcher.get_matches()
    assert sorted(right) == list(range(200))
    assert (left + 1 == invoices["customer_id"][right]).all()


def test_field_types():
    generator = np.random.default_rng(0)
    columns = {
        "price": [*(f"{x:.2f}" for x in generator.lognormal(3, 1, 44)), *["on request"] * 6],
        "zip": generator.integers(10_000, 99_999, 50),
        "phone": [f"(310) 246 {x}" for x in generator.integers(1000, 9999, 50)],
        "address": [f"{x} High Street, Leeds" for x in range(50)],
        "embedding": list(generator.random((50, 4))),
    }
    types = {spec.name: spec.type for spec in nk.Matcher(columns).fields}
    assert types == {"price": "number", "zip": "string", "phone": "string", "address": "text"}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["2001-02-03", "1999-12-25"], ["25/12/1999", "03/02/2001"]),
        (["2001-02-03", "1999-11-05"], ["11/05/1999", "02/03/2001"]),
        ([datetime.date(2001, 2, 3), datetime.date(1999, 11, 5)], ["5 Nov 1999", "3 Feb 2001"]),
        (["01234", "56789"], [56789.0, 1234.0]),
        (["310/246-1501", "818.762.1221"], ["(818) 762 1221", "3102461501"]),
        (["Straße", "ＣＡＦÉ"], ["cafe", "STRASSE"]),
    ],
)
def test_spellings_of_one_value_are_equal(first, second):
    matcher = nk.Matcher({"value": first}, {"value": second})
    codes = matcher.result.dataset.records.fields[0].codes.tolist()
    assert codes[0] == codes[3] != codes[1] == codes[2]


def test_values_in_each_others_columns_count():
    rows, entities = generate_people(noise=0.05)
    rows = [
        {"first": r["last"], "last": r["first"], "born": r["born"]} if i % 4 == 0 else r
        for i, r in enumerate(rows)
    ]
    expected = {(a, b) for a, b in list_pairs(entities) if (a % 4 == 0) != (b % 4 == 0)}
    found = get_matched_pairs(nk.Matcher(rows, columns=["first", "last", "born"]))
    assert len(found & expected) > 0.75 * len(expected)


def test_irrelevant_columns_do_no_harm():
    rows, entities = generate_people()
    generator = np.random.default_rng(0)
    noisy = [row | {f"x{i}": f"{generator.random():.3f}" for i in range(6)} for row in rows]
    assert compute_f1(nk.Matcher(noisy), entities) > 0.93


def test_too_many_columns_are_refused():
    with pytest.raises(nk.TooLargeError, match="101 columns"):
        nk.Matcher({f"c{index}": ["a", "b"] for index in range(101)})
