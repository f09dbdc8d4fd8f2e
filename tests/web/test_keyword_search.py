import pytest

from nearkin.tables.table import Table
from nearkin.web.keyword_search import KeywordIndex, KeywordQuery


@pytest.mark.parametrize(
    ("text", "cell", "expected"),
    [
        ("pin", "My PIN, pinned", ["My ", "PIN", ", ", "pin", "ned"]),
        ("pin", "topping", None),
        ("sao paulo", "São  Paulo", ["", "São", "  ", "Paulo", ""]),
        ("SÃO", "Sa\u0303o", ["", "Sa\u0303o", ""]),
        ("strasse", "😀 Straße 5", ["😀 ", "Straße", " 5"]),
        ("lodz", "Łódź", ["", "Łódź", ""]),
        ("0123", "AB0123", ["AB", "0123", ""]),
        ("123", "AB0123", None),
        ("東京", "私は東京へ", ["私は", "東京", "へ"]),
        ("(a+", "x(a+b", ["x", "(a+", "b"]),
    ],
)
def test_index_and_excerpt_agree_on_matches(text, cell, expected):
    query = KeywordQuery(text)
    assert query.create_excerpt(cell) == expected
    rows = KeywordIndex(Table({"cell": ["", cell]}), 2).find_rows(query)
    assert rows.tolist() == ([1] if expected else [])


def test_excerpt_of_long_cell_is_short_and_contains_match():
    cell = "word " * 2000 + "needle " + "word " * 2000 + "needle"
    before, match, after = KeywordQuery("needle").create_excerpt(cell)
    assert (before[0], match, after[-1]) == ("…", "needle", "…")
    assert len(before + after) < 250
