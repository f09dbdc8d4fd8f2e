"""Find the records in a JSON document: an API response, GeoJSON, or a frame as pandas writes it."""

from collections.abc import Iterable
from typing import Any

from nearkin.files.formats.sheet_selection import create_sheet_error, resolve_sheet
from nearkin.files.options import ReadOptions
from nearkin.tables.conversion import deduplicate_names
from nearkin.tables.text_normalization import normalize_name

type Record = dict[str, Any]

# Under one of these keys, strings and keyed records are rows too, not the fields of one record.
_ENVELOPE_KEYS = ("data", "items", "records", "results", "rows")


def extract_records(
    document: Any, location: str, options: ReadOptions
) -> tuple[list[Any], list[str]]:
    """Return the rows of a document, and notes on where they were found."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document], []
    expected_names = set(map(normalize_name, options.expected))
    is_table = _get_column_length(document.values()) is not None
    if document.get("type") == "FeatureCollection" and isinstance(document.get("features"), list):
        return document["features"], []
    if (records := _convert_split_frame(document)) is not None:
        return records, []
    if _are_keyed_records(document):
        return _convert_keyed_records(document, location, options.sheet)
    has_expected = expected_names and expected_names <= set(map(normalize_name, document))
    if lists := ({} if has_expected or is_geojson(document) else _find_record_lists(document)):
        if options.sheet is None and len(lists) > 1:
            raise create_sheet_error("the document has several lists of records", list(lists))
        key = (
            next(iter(lists))
            if len(lists) == 1
            else resolve_sheet([*lists], options.sheet or "", location)
        )
        return lists[key], [f"read the records under {key!r}"]
    if is_table:
        rows = zip(*document.values(), strict=True)
        return [dict(zip(document, row, strict=True)) for row in rows], []
    for key in () if has_expected else _ENVELOPE_KEYS:
        content, notes = document.get(key), [f"read the records under {key!r}"]
        if isinstance(content, list) and all(isinstance(item, str) for item in content):
            return content, notes
        if isinstance(content, dict) and _are_keyed_records(content):
            records, orientation_notes = _convert_keyed_records(content, location, options.sheet)
            return records, notes + orientation_notes
    return [document], ["the document is one record"]


def flatten_record(record: Record) -> Record:
    """Name a nested field outer.inner. A GeoJSON feature becomes its properties and position."""
    if dict not in map(type, record.values()):
        return record
    if is_geojson(record):
        return _flatten_feature(record)
    pairs = []
    for key, value in record.items():
        if isinstance(value, dict):
            pairs += [(f"{key}.{inner}", cell) for inner, cell in flatten_record(value).items()]
        else:
            pairs.append((key, value))
    return _build_record(pairs)


def is_geojson(record: Record) -> bool:
    return record.get("type") == "Feature" and "geometry" in record


def _build_record(pairs: list[tuple[str, Any]]) -> Record:
    if len(record := dict(pairs)) == len(pairs):
        return record
    names = deduplicate_names(name for name, _ in pairs)
    return dict(zip(names, (value for _, value in pairs), strict=True))


def _flatten_feature(feature: Record) -> Record:
    pairs = [("id", feature["id"])] if "id" in feature else []
    pairs += flatten_record(feature.get("properties") or {}).items()
    geometry = feature["geometry"]
    if isinstance(geometry, dict) and geometry.get("type") == "Point":
        position = zip(("longitude", "latitude", "altitude"), geometry["coordinates"], strict=False)
        known = dict(pairs)
        pairs += [(name, value) for name, value in position if known.get(name) != value]
    elif geometry is not None:
        pairs.append(("geometry", geometry))
    return _build_record(pairs)


def _get_column_length(columns: Iterable[Any]) -> int | None:
    """Return the length of lists that all have the same, which is more than one."""
    lengths = {len(column) if isinstance(column, list) else 0 for column in columns}
    return max(lengths) if len(lengths) == 1 and max(lengths) > 1 else None


def _convert_split_frame(document: Record) -> list[Record] | None:
    """Convert {"columns": [...], "data": [[...], ...]}, with or without "index"."""
    names, rows = document.get("columns"), document.get("data", document.get("rows"))
    if not (isinstance(names, list) and isinstance(rows, list)):
        return None
    if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return None
    labels = (name.get("name", name) if isinstance(name, dict) else name for name in names)
    names = deduplicate_names(labels)
    records = [dict(zip(names, row, strict=True)) for row in rows]
    index = document.get("index")
    return (
        _add_index(records, index)
        if isinstance(index, list) and len(index) == len(rows)
        else records
    )


def _are_keyed_records(document: Record) -> bool:
    """Whether the document is a dict of dicts that have keys in common."""
    inner = list(document.values())
    if not inner or not all(isinstance(value, dict) and value for value in inner):
        return False
    if len(inner) == 1:  # One column, unless it is an envelope.
        return _are_row_labels(inner[0]) or _are_row_labels(document)
    return bool(set(inner[0]).intersection(*inner[1:]))


def _convert_keyed_records(
    document: Record, location: str, orientation: str | None
) -> tuple[list[Record], list[str]]:
    """Convert a dict of columns, as `DataFrame.to_json()` writes, or a dict of rows."""
    inner_keys = dict.fromkeys(key for inner in document.values() for key in inner)
    is_rectangular = all(len(inner) == len(inner_keys) for inner in document.values())
    orientation = (
        _infer_orientation(document, list(inner_keys)) if orientation is None else orientation
    )
    if orientation is None and is_rectangular:
        reason = "the document's outer keys may name its columns or its rows"
        raise create_sheet_error(reason, ["columns", "rows"])
    if resolve_sheet(["columns", "rows"], orientation or "rows", location) == "rows":
        records, labels = list(document.values()), list(document)
        return _add_index(records, labels), ["each outer key is a row"]
    records = [{name: cells.get(key) for name, cells in document.items()} for key in inner_keys]
    return _add_index(records, list(inner_keys)), ["each outer key is a column"]


def _infer_orientation(document: Record, inner_keys: list[str]) -> str | None:
    """Rows are labelled by numbers, and a column's values have one type."""
    outer_are_labels, inner_are_labels = _are_row_labels(document), _are_row_labels(inner_keys)
    if outer_are_labels != inner_are_labels:
        return "rows" if outer_are_labels else "columns"
    outer_are_uniform = all(_have_one_type(inner.values()) for inner in document.values())
    inner_are_uniform = all(
        _have_one_type(inner.get(key) for inner in document.values()) for key in inner_keys[:1000]
    )
    if outer_are_uniform != inner_are_uniform:
        return "columns" if outer_are_uniform else "rows"
    return "columns" if outer_are_labels and len(inner_keys) > len(document) else None


def _are_row_labels(keys: Iterable[str]) -> bool:
    return all(key.isdecimal() for key in keys)


def _have_one_type(values: Iterable[Any]) -> bool:
    types = {float if type(value) is int else type(value) for value in values if value is not None}
    return len(types) <= 1


def _add_index(records: list[Record], labels: list[Any]) -> list[Record]:
    """Keep the rows' labels as a column, unless they only count the rows."""
    if list(map(str, labels)) == list(map(str, range(len(records)))):
        return records
    pairs = zip(labels, records, strict=True)
    return [_build_record([("index", label), *record.items()]) for label, record in pairs]


def _find_record_lists(document: Record) -> dict[str, list[Any]]:
    """Return the lists of records or rows that are nested least deeply, by their dotted keys."""
    level = list(document.items())
    while level:
        lists = {key: value for key, value in level if isinstance(value, list) and value}
        lists = {key: value for key, value in lists.items() if isinstance(value[0], dict)} or {
            key: value for key, value in lists.items() if isinstance(value[0], list)
        }
        if lists and not (_get_column_length(document.values()) and len(lists) < len(document)):
            return lists
        level = [
            (f"{key}.{inner_key}", inner_value)
            for key, value in level
            if isinstance(value, dict)
            for inner_key, inner_value in value.items()
        ]
    return {}
