"""JSON gives one row for each record, whatever encloses the records."""

import json

import pandas as pd
import pytest

from nearkin import InputError
from nearkin.files.formats import json_lines
from nearkin.tables.ambiguity import AmbiguousInputError

RECORDS = [{"name": "a", "mass": 1.5}, {"name": "b", "mass": 2.5}, {"name": "c", "mass": 4.5}]
FRAME = pd.DataFrame(RECORDS)
DOCUMENTS = {
    "array": json.dumps(RECORDS, indent=2),
    "envelope": json.dumps({"count": 3, "next": None, "errors": [], "results": RECORDS}),
    "nested envelope": json.dumps({"meta": {"page": 1}, "data": {"items": RECORDS}}),
    "only key": json.dumps({"rows": RECORDS}),
    "dict of lists": json.dumps(FRAME.to_dict("list")),
    "keyed records": json.dumps({f"k{n}": record for n, record in enumerate(RECORDS)}),
    "enclosed keyed records": json.dumps(
        {"ok": True, "data": dict(zip("pqr", RECORDS, strict=True))}
    ),
    "labelled frame": FRAME.set_axis(["p", "q", "r"]).to_json(),
    **{o: FRAME.to_json(orient=o) for o in ("columns", "index", "split", "table", "records")},
}


@pytest.mark.parametrize("shape", DOCUMENTS)
def test_document_gives_one_row_for_each_record(read_cells, shape):
    cells = read_cells(DOCUMENTS[shape], "a.json")
    cells.pop("index", None)
    assert cells == {"name": ["a", "b", "c"], "mass": ["1.5", "2.5", "4.5"]}


def test_geojson_points_have_named_coordinates(read_cells):
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": xy},
            "properties": {"n": n},
        }
        for n, xy in enumerate([[10.75, 59.91], [18.07, 59.33]])
    ]
    expected = {"n": ["0", "1"], "longitude": ["10.75", "18.07"], "latitude": ["59.91", "59.33"]}
    collection = json.dumps({"type": "FeatureCollection", "features": features})
    assert read_cells(collection, "a.geojson") == expected
    assert read_cells("\n".join(map(json.dumps, features)), "a.jsonl") == expected


@pytest.mark.parametrize(
    ("document", "choices", "expected"),
    [
        ({"users": RECORDS, "orders": [{"n": 1}]}, ("users", "orders"), {"n": ["1"]}),
        (
            {"p": {"x": 1, "y": 2}, "q": {"x": 3, "y": 4}},
            ("columns", "rows"),
            {"index": ["p", "q"], "x": ["1", "3"], "y": ["2", "4"]},
        ),
    ],
)
def test_ambiguous_document_is_settled_by_sheet(read_cells, document, choices, expected):
    with pytest.raises(AmbiguousInputError, match="--sheet") as caught:
        read_cells(json.dumps(document), "a.json")
    assert caught.value.choices == choices
    assert read_cells(json.dumps(document), "a.json", sheet=choices[1]) == expected


def test_one_record_with_a_nested_list_stays_one_row(read_cells):
    record = json.dumps({"name": "a", "parts": [{"n": 1}, {"n": 2}]})
    assert read_cells(record, "a.jsonl")["name"] == ["a"]
    assert read_cells(record, "a.json", expected=("name",))["name"] == ["a"]


def test_long_ids_and_nested_fields_are_kept(read_cells):
    content = '{"id": 12345678901234567890123, "at": {"x": 1}}\n\n{"tags": ["a"]}\n'
    assert read_cells(content, "a.jsonl") == {
        "id": ["12345678901234567890123", ""],
        "at.x": ["1", ""],
        "tags": ["", '["a"]'],
    }


def test_syntax_error_names_its_line(read_content):
    with pytest.raises(InputError, match="line 2"):
        read_content('{"a": 1}\n{"a": }\n', "a.jsonl")


@pytest.mark.parametrize(
    "change",
    [{}, {"n": 2**70}, {"n": 0.5}, {"x": 2**60 + 1}, {"x": "n/a"}, {"new": 1}, {"day": None},
     {"x": float("nan")}, {"v": [1, 2**60 + 1]}, {"day": "\ud800"}, {"ok": 1}, {"tags": []}],
)  # fmt: skip
def test_arrow_and_python_parsers_agree(read_content, monkeypatch, change):
    record = {"n": 1, "x": 0.1, "day": "2024-01-02", "ok": True, "at": {"y": 2}, "v": [0.5, 1.0]}
    record["tags"] = ["a", "b"]
    content = "".join(json.dumps(row) + "\n" for row in [record] * 20 + [record | change])
    monkeypatch.setattr(json_lines, "_SCHEMA_SAMPLE_BYTES", 500)
    results = []
    for threshold in (0, 10**9):
        monkeypatch.setattr(json_lines, "MIN_ARROW_BYTES", threshold)
        columns = read_content(content, "a.jsonl").table.columns
        results.append({name: repr(column.to_objects()) for name, column in columns.items()})
    assert results[0] == results[1]


def test_envelope_of_strings_gives_one_row_for_each(read_cells):
    assert read_cells('{"total": 2, "items": ["x", "y"]}', "a.json") == {"text": ["x", "y"]}
    with pytest.raises(InputError, match="is empty"):
        read_cells('{"count": 0, "results": []}', "a.json")
