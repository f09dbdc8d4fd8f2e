"""Convert objects pickled by release 0.1.0 into the trees of version 1 of the `.nk` format.

Every attribute and class name in this module is that of the release, and is data: none refers to
current code. The release's filters are not converted, so loading rebuilds them.
"""

from typing import Any

import numpy as np

from nearkin.storage.archive import State
from nearkin.tables.table import Table

_DENSE_KINDS = {
    "EuclideanSpace": "euclidean",
    "ManhattanSpace": "manhattan",
    "ChebyshevSpace": "chebyshev",
    "CosineSpace": "cosine",
    "HaversineSpace": "haversine",
}
_BINARY_KINDS = {"HammingSpace": "hamming", "JaccardSpace": "jaccard"}
_SPARSE_KINDS = {
    "SparseEuclideanSpace": "sparse euclidean",
    "SparseManhattanSpace": "sparse manhattan",
    "SparseChebyshevSpace": "sparse chebyshev",
    "SparseCosineSpace": "sparse cosine",
    "SparseHammingSpace": "sparse hamming",
    "SparseJaccardSpace": "sparse jaccard",
}

# For each encoder class, its stored "method" and the attributes that are stored under their names.
_ENCODERS = {
    "NumberEncoder": ("number", ("dated", "centre", "spread", "gaps")),
    "CategoryEncoder": ("category", ("levels",)),
    "VectorEncoder": ("vector", ("width", "spread")),
    "PixelEncoder": ("pixels", ("grey",)),
    "SpellingEncoder": ("spelling", ("grams", "weights")),
    "SentenceEncoder": ("sentences", ("model", "revision", "probe")),
}

#: Items of one space, and the rows of it to take.
type _Part = tuple[Any, np.ndarray]


def convert_index(index: Any) -> State:
    """Return the pickle state of a released `Index`."""
    contents = index._contents
    holdings = contents.holdings
    masks = [slice(None) if s.allowed is None else s.allowed for s in holdings.segments]
    segments = list(zip(holdings.segments, masks, strict=True))
    ids = np.concatenate([np.empty(0, np.int64), *(s.ids[mask] for s, mask in segments)])
    parts = [(s.space, s.rows[mask]) for s, mask in segments]
    pivots = holdings.pivots
    if contents.pivot_ids is not None:
        remaining_ids = contents.pivot_ids[np.isin(contents.pivot_ids, ids)]
        pivots = remaining_ids.tolist() or len(contents.pivot_ids)
    return {
        "version": 1,
        "items": _convert_items(parts or [(holdings.blank, np.empty(0, np.int64))]),
        "ids": ids,
        "next_id": holdings.next_id,
        "seed": holdings.seed,
        "pivots": pivots,
        "distance": contents.distance and convert_distance(contents.distance),
        "recipe": contents.recipe and convert_recipe(contents.recipe),
        "display": contents.display and _convert_display(contents.display, ids),
        "notes": index.notes,
        "threads": index.threads,
    }


def convert_distance(distance: Any) -> State:
    """Return the state of a released `Distance`."""
    keys = ("centre", "matrix", "landmarks", "memberships", "reach")
    embedding = distance.embedding and {key: getattr(distance.embedding, key) for key in keys}
    return {"recipe": convert_recipe(distance.recipe), "embedding": embedding}


def convert_recipe(recipe: Any) -> State:
    """Return the state of a released `Recipe`."""
    encoders = []
    for column, encoder in recipe.encoders.items():
        method, keys = _ENCODERS[type(encoder).__name__]
        state = {"column": column, "method": method} | {key: getattr(encoder, key) for key in keys}
        if method == "number":
            state["notation"] = _convert_notation(encoder.notation)
        encoders.append(state)
    return {"roles": [list(entry) for entry in recipe.roles.items()], "encoders": encoders}


def convert_table(table: Any) -> State:
    """Return the state of a released `Table`."""
    return {
        "columns": [{"name": name, **_convert_column(c)} for name, c in table.columns.items()],
        "named": table.named,
        "notation": _convert_notation(table.notation),
    }


def _convert_notation(notation: Any) -> State:
    return {"decimal": notation.decimal, "dates": notation.dates}


def _convert_display(display: Any, ids: np.ndarray) -> State:
    stored_ids = np.concatenate([part_ids for part_ids, _ in display.parts])
    tables = [Table.from_state(convert_table(table)) for _, table in display.parts]
    return Table.concat_rows(tables).take_rows(np.searchsorted(stored_ids, ids)).to_state()


def _convert_column(column: Any) -> State:
    match type(column).__name__:
        case "Values":
            return {"kind": "values", "values": column.values, "nulls": column.nulls}
        case "Vectors":
            return {"kind": "vectors", "values": column.values}
        case "Images":
            data, offsets = column.previews.data, column.previews.offsets
            return {"kind": "images", "values": column.values, "data": data, "offsets": offsets}
    if hasattr(column, "packed"):
        data, offsets = column.packed.data, column.packed.offsets
    else:
        if (spans := column._spans) is not None:
            source, bounds = spans.data.tobytes(), zip(spans.before, spans.after, strict=True)
            cells = [source[before + 1 : after] for before, after in bounds]
        else:
            cells = [cell.encode("utf-8", "surrogatepass") for cell in column.strings]
        data, offsets = _join_bytes([cell + b"\0" for cell in cells])
    return {"kind": "texts", "data": data, "offsets": offsets, "nulls": column.nulls}


def _convert_items(parts: list[_Part]) -> State:
    first = parts[0][0]
    class_name = type(first).__name__
    if class_name in _DENSE_KINDS:
        values = np.concatenate([space.values[rows] for space, rows in parts])
        return {"kind": _DENSE_KINDS[class_name], "values": values}
    if class_name in _BINARY_KINDS:
        words = np.concatenate([space.words[rows] for space, rows in parts])
        packed = words.view(np.uint8)[:, : -(-first.width // 8)]
        return {"kind": _BINARY_KINDS[class_name], "packed": packed, "width": first.width}
    if class_name in _SPARSE_KINDS:
        return {"kind": _SPARSE_KINDS[class_name], "width": first.columns, **_convert_csr(parts)}
    if class_name == "SetSpace":  # `columns` numbers the elements, in order of insertion.
        return {"kind": "sets", "elements": list(first.columns), **_convert_csr(parts)}
    if class_name == "StringSpace":
        strings = [string for space, rows in parts for string in _decode_strings(space, rows)]
        text, offsets = _join_bytes([s.encode("utf-8", "surrogatepass") for s in strings])
        return {"kind": "levenshtein", "text": text, "offsets": offsets}
    objects = [space.objects[row] for space, rows in parts for row in rows.tolist()]
    return {"kind": "function", "objects": objects, "function": first.function}


def _convert_csr(parts: list[_Part]) -> State:
    counts, columns, values = [], [], []
    for space, rows in parts:
        row_starts, all_columns, all_values = space.rows
        starts = row_starts[rows]
        counts.append(row_starts[rows + 1] - starts)
        entries = (starts + counts[-1] - counts[-1].cumsum()).repeat(counts[-1])
        entries += np.arange(len(entries))
        columns.append(all_columns[entries])
        values.append(all_values[entries] if len(all_values) else np.empty(0))
    return {
        "starts": np.append(0, np.concatenate(counts).cumsum()),
        "columns": np.concatenate(columns),
        "values": np.concatenate(values),
    }


def _decode_strings(space: Any, rows: np.ndarray) -> list[str]:
    """Decode strings stored as one to three byte planes: all low bytes, then the next."""
    text, offsets, lengths = space.text.tobytes(), space.offsets.tolist(), space.lengths.tolist()
    strings = []
    for row in rows.tolist():
        planes, length = text[offsets[row] : offsets[row + 1]], lengths[row]
        code_units = bytearray(4 * length)
        for plane in range(len(planes) // max(length, 1)):
            code_units[plane::4] = planes[plane * length : (plane + 1) * length]
        strings.append(code_units.decode("utf-32-le", "surrogatepass"))
    return strings


def _join_bytes(cells: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.cumsum([0, *map(len, cells)], dtype=np.int64)
    return np.frombuffer(bytearray().join(cells), np.uint8), offsets
