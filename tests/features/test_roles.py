"""Roles follow from a column's values; a name alone never excludes it."""

import numpy as np
import pytest

from nearkin.features.recipe import Recipe

rng = np.random.default_rng(0)
BATCH_COUNTER = [*range(1, 21), *range(1, 16)]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("uv_index", [3, 7, 5, 2, 9], "number"),
        ("uv_index", [1, 2, 3, 4, 5], "number"),
        ("uv_index", rng.integers(0, 12, 200), "number"),
        ("air_quality_index", rng.choice(500, 30, replace=False), "number"),
        ("price_index", [10250, 10310, 10299], "number"),
        ("file", [0, 3, 1], "number"),
        ("has_url", [0, 1, 1], "number"),
        ("atomic_number", [26, 8, 79, 6], "number"),
        ("key", [0, 7, 7, 11], "number"),
        ("month", [*range(1, 13)] * 3, "number"),
        ("year", range(1990, 2020), "number"),
        ("mobile", ["0.25", "0.5", "0.125"], "number"),
        ("population", ["1 234 567", "12 345 678", "2 500 000"], "number"),
        (
            "month",
            [f"{year}-{month:02}" for year in (2023, 2024) for month in range(1, 13)],
            "date",
        ),
        ("month", ["2024-01", "2024-02", "2024-03"], "date"),
        ("career_path", ["sales", "legal", "sales", "legal"], "category"),
        ("sex", ["male", "female", "male", "female"], "category"),
        ("person", ["Jon", "John", "Mary", "Jon", "Mary"], "text"),
        ("person", ["Jon", "John", "Jon", "John", "Jon"], "text"),
        ("first_name", ["Jon", "John", "Mary"] * 20, "text"),
        ("studyName", ["PAL0708", "PAL0809"] * 20, "category"),
        ("source_code", ["for i in range(3): pass", "while x > 1: x -= 1"], "text"),
        ("customer_id", [7, 3, 7, 9], "id"),
        ("Unnamed: 0", [0, 1, 2], "id"),
        ("line", rng.permutation(40) + 100, "id"),
        ("Sample Number", BATCH_COUNTER, "id"),
        ("InvoiceNo", ["536365", "536366", "C536379"], "id"),
        ("account_number", [40012345, 70099811, 40012345], "id"),
        ("zip", ["02134", "10001", "02134"], "id"),
        ("file", ["a/1.png", "b/2.png", "b/2.png"], "id"),
        ("homepage", ["https://a.example/x", "https://b.example/y"], "id"),
        ("Phone", ["+44 20 7946 9952", "+44 20 7946 0018", "+44 161 496 0000"], "id"),
        ("Phone", ["5551234567", "+1 555 123 456", "(555) 123-4567"], "id"),
        ("contact", ["(555) 123-4567", "555-123-9876", "+1 555 123 4567"], "id"),
    ],
)
def test_inferred_role(name, cells, expected):
    rows = {name: list(cells), "measurement": rng.random(len(cells))}
    assert Recipe.fit(rows).roles[name] == expected


def test_repeated_names_are_compared_by_spelling():
    rows = {"who": ["Jon", "John", "Mary", "Jon", "Mary"], "age": [30, 30, 30, 41, 52]}
    jon, john, mary = Recipe.fit(rows, sparse=True).transform(rows)[:3]
    assert ((jon - john) ** 2).sum() < ((jon - mary) ** 2).sum()
