"""`--where` filters the items by the user's own columns."""

from pathlib import Path

import pytest

SHOPS = """name;country;price;opened;open;zip
Anna;France;9,5;2020-03-01;True;02134
Anne;france;20;2021-07-15;False;2134
Anni;Spain;100;2019-01-01;True;10001
Anno;Italy;;2024-12-31;True;
"""


@pytest.fixture(autouse=True)
def shops_index(nearkin):
    Path("shops.csv").write_text(SHOPS)
    assert nearkin("index", "shops.csv", "--columns", "name", "-o", "shops.nk").code == 0


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (["country=France"], [0, 1]),
        (["Country != france"], [2, 3]),
        (["country=Spain", "country=Italy"], [2, 3]),
        (["price<20"], [0]),
        (["price<=20", "price>9.5"], [1]),
        (["price=20.0"], [1]),
        (["price="], [3]),
        (["opened>=2021-01-01"], [1, 3]),
        (["open=true", "country=France"], [0]),
        (["zip=02134"], [0]),
        (["country=Peru"], []),
    ],
)
def test_search_returns_only_matching_items(nearkin, conditions, expected):
    result = nearkin("search", "shops.nk", "Ann", *(f"--where={c}" for c in conditions))
    assert list(map(int, result.get_column("id"))) == expected


def test_k_nearest_are_taken_after_filtering(nearkin):
    result = nearkin("search", "shops.nk", "Anna", "-k", 1, "--where", "country=Italy")
    assert result.get_column("name") == ["Anno"]
    result = nearkin("search", "shops.nk", "Anna", "--radius", 1, "--where", "country=Italy")
    assert result.get_column("name") == ["Anno"]


def test_pairs_are_within_the_matching_items(nearkin):
    result = nearkin("pairs", "shops.nk", "--radius", 1, "--where", "country!=France")
    assert (result.get_column("left"), result.get_column("right")) == (["2"], ["3"])


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("France", "takes a condition"),
        ("land=France", "no column 'land'"),
        ("country<M", "needs numbers or dates"),
        ("price>cheap", "holds numbers, unlike 'cheap'"),
    ],
)
def test_invalid_condition_is_refused(nearkin, condition, message):
    result = nearkin("search", "shops.nk", "Ann", "--where", condition)
    assert result.code == 1
    assert message in result.err
