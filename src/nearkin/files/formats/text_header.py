"""Tell a header from a row of data in a table of text alone, by vocabulary and by cell shape."""

import re
from collections import Counter
from typing import Literal

from nearkin.files.formats.column_nouns import is_column_noun
from nearkin.files.formats.header_vocabulary import (
    are_placeholder_names,
    contains_heading_word,
    ends_in_surname,
    is_heading,
)
from nearkin.files.formats.rows import HEAD_COLUMNS, Row, count_filled, get_column_cells

# A column is categorical if it has this many cells, and each value occurs this often on average.
MIN_CATEGORICAL_CELLS, MIN_CATEGORICAL_REPEATS = 8, 3


def count_headings(row: Row) -> int:
    """Count the cells that read as column names."""
    cells = [cell for cell in row[:HEAD_COLUMNS] if cell.strip()]
    return len(cells) if are_placeholder_names(cells) else sum(map(is_heading, cells))


def has_header_vocabulary(row: Row) -> bool:
    return 2 * count_headings(row) > count_filled(row[:HEAD_COLUMNS])


def is_column_name(cell: str) -> bool:
    """Whether a whole cell is a word that often names a column."""
    return (is_heading(cell) or is_column_noun(cell)) and not ends_in_surname(cell)


def resembles_column(cell: str, cells: Row) -> bool:
    """Whether a cell is one of `cells`, or has the shape of most of them and is no column name."""
    shape_count = Counter(map(_classify_shape, cells))[_classify_shape(cell)]
    return cell in cells or (2 * shape_count > len(cells) and not is_column_name(cell))


def classify_text_header(row: Row, below: list[Row]) -> bool | None:
    """Return whether `row` is the header of the rows `below`; None if the columns do not agree."""
    if not below or has_header_vocabulary(row):
        return True
    columns = [(c.strip(), get_column_cells(below, i)) for i, c in enumerate(row[:HEAD_COLUMNS])]
    columns = [(cell, cells) for cell, cells in columns if cell]
    votes = Counter(_vote_on_cell(cell, cells) for cell, cells in columns)
    if not votes["repeat"] and all(is_column_name(cell) for cell, _ in columns):
        return True
    if votes["repeat"] or votes["data"] > votes["header"]:
        return False
    return True if votes["header"] > votes["data"] + votes["similar"] else None


def _vote_on_cell(cell: str, cells: Row) -> Literal["header", "data", "repeat", "similar"] | None:
    """Return what the first cell of a column suggests, given the cells below it.

    "repeat" is a cell that occurs below too. "similar" is a phrase above other phrases, which is
    evidence against a header, but too weak to read the row as data.
    """
    shape, shapes = _classify_shape(cell), Counter(map(_classify_shape, cells))
    if cell in cells:
        return "repeat"
    # Above "Fish" and "Plant", "Bird" is no evidence.
    if is_column_name(cell) and 2 * sum(map(is_column_name, cells)) < max(len(cells), 1):
        return "header"
    if shape in ("code", "sentence") and 2 * shapes[shape] > len(cells):
        return "data"
    if contains_heading_word(cell) and not (is_column_name(cell) or ends_in_surname(cell)):
        return "header"
    if " " in cell and 2 * sum(" " in other for other in cells) > len(cells):
        words = {word for other in cells for word in other.split()}
        return "similar" if words.isdisjoint(cell.split()) else "data"
    if len(cells) >= max(MIN_CATEGORICAL_CELLS, MIN_CATEGORICAL_REPEATS * len(set(cells))):
        return "header"
    stands_out = cells and shape in ("lower", "word") and not shapes[shape]
    return "header" if stands_out else None


def _classify_shape(cell: str) -> str:
    """Classify text by the features that tend to tell a column's name from its cells."""
    word_count = len(cell.split())
    if word_count > 3 or len(cell) > 32:
        return "sentence"
    if re.search(r"\d|\w@\w|://", cell):
        return "code"
    if cell.islower():
        return "lower"
    return "phrase" if word_count > 1 else "word"
