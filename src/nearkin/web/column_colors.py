"""Encode a column for colouring the map: as a continuous scale or as categories."""

from collections import Counter

import numpy as np

from nearkin.errors import InputError
from nearkin.features.roles import EXCLUDED_ROLES
from nearkin.tables.number_parsing import is_missing_marker
from nearkin.web.previews import RowPreviews, compute_value_range, truncate_cell
from nearkin.web.protocol import Reply

# Less frequent categories share one colour.
MAX_COLORED_CATEGORIES = 100
# An unused numeric column with at most this many distinct values is treated as class labels.
MAX_LABEL_CODES = 12
# These denote a missing value among numbers, but a value among categories.
CATEGORY_WORDS = frozenset({"none", "nil", "-", "*"})


def encode_column_colors(previews: RowPreviews, column_index: int) -> Reply:
    """Return "values" in [0, 1] with "endLabels", or category "codes" with their "names".

    A missing cell has the value NaN, or the code whose name is None.
    """
    if column_index >= len(previews.displayed.names):
        raise InputError(f"there is no column {column_index}")
    name = previews.displayed.names[column_index]
    cells = previews.displayed.get_strings(name)[: previews.row_count]
    values = _parse_continuous_values(previews, name, cells)
    value_range = compute_value_range(values)
    if values is None or value_range is None:
        return _encode_categories(_clear_missing_markers([cell.strip() for cell in cells]))
    values = np.where(np.isfinite(values), values, np.nan)
    low, high = value_range[0] / 2, value_range[1] / 2  # Halved, so that high - low is finite.
    return {
        "values": (values / 2 - low) / (high - low or 1),
        "endLabels": [cells[np.nanargmin(values)], cells[np.nanargmax(values)]],
    }


def _clear_missing_markers(cells: list[str]) -> list[str]:
    """Replace NA, null and the like by "", except where they are plausibly categories."""
    distinct = set(cells)
    markers = {c for c in distinct if is_missing_marker(c) and c.lower() not in CATEGORY_WORDS}
    if all(len(cell) == 2 and cell.isupper() for cell in distinct - markers):
        markers.discard("NA")  # Among two-letter codes, it is Namibia or North America.
    return ["" if cell in markers else cell for cell in cells]


def _encode_categories(cells: list[str]) -> Reply:
    counts = Counter(cell for cell in cells if cell)
    frequent = [cell for cell, _ in counts.most_common(MAX_COLORED_CATEGORIES)]
    names: list[str | None] = [*map(truncate_cell, frequent)]
    codes = {cell: code for code, cell in enumerate(frequent)}
    if len(counts) > len(frequent):
        names.append("other values")
    if "" in cells:
        codes[""] = len(names)
        names.append(None)
    return {"codes": np.array([codes.get(cell, len(frequent)) for cell in cells]), "names": names}


def _parse_continuous_values(
    previews: RowPreviews, name: str, cells: list[str]
) -> np.ndarray | None:
    """Return a column of numbers or dates as floats, or None if it is categorical."""
    table = previews.displayed
    content = table.infer_content(name)
    if content not in ("number", "date"):
        return None
    if previews.displayed_roles[name] in EXCLUDED_ROLES and len(set(cells)) <= MAX_LABEL_CODES:
        return None
    try:
        parse = table.get_times if content == "date" else table.get_numbers
        return parse(name, allow_stray=True)[: previews.row_count]
    except InputError:  # An unused column is not validated, so it may hold non-numeric cells.
        return None
