"""Lay out a matcher's result as a table: by record, by pair or by entity."""

from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from nearkin.errors import InputError
from nearkin.files.export import join_results
from nearkin.files.writing import write_table
from nearkin.storage.paths import PathLike
from nearkin.tables.arrow import (
    arrow_to_numpy,
    match_strings,
    pa,
)
from nearkin.tables.columns import ValueColumn
from nearkin.tables.table import Table, as_table
from nearkin.teach.linkage.schema import get_cells

if TYPE_CHECKING:
    from nearkin.teach.linkage.result import MatchResult
    from nearkin.teach.matcher import Matcher

MatchForm = Literal["rows", "pairs", "entities"]

PROBABILITY_DECIMALS = 4


def export_matches(matcher: Matcher, path: PathLike, form: MatchForm | None = None) -> None:
    """Write a matcher's result.

    Parameters
    ----------
    matcher : Matcher
    path : str or path
        Its extension names the format: .csv, .tsv, .xlsx, .parquet or .jsonl.
    form : {"rows", "pairs", "entities"}, optional
        Each record with its entity; each matched pair side by side; or one row for each entity,
        with its most common value in each column. The default is "rows" for one table and "pairs"
        for two.
    """
    write_table(build_match_table(matcher.result, form), path, sources=[matcher.path])


def build_match_table(result: MatchResult, form: str | None = None) -> Table:
    """Return the table that `export_matches` writes."""
    match form or ("pairs" if result.dataset.second_offset else "rows"):
        case "rows":
            return _build_rows(result)
        case "pairs":
            return _build_pairs(result)
        case "entities":
            return _build_entities(result)
    raise InputError(f"form must be one of {', '.join(get_args(MatchForm))}, not {form!r}")


def build_new_rows_table(result: MatchResult, rows: Any) -> Table:
    """Return new `rows` with the known entity of each, which is empty if there is none."""
    table = as_table(rows)
    entity_ids, probabilities = result.match_records(table)
    results = {
        "id": np.arange(len(table)),
        "entity": ValueColumn(entity_ids, entity_ids < 0),
        "confidence": _round_probabilities(probabilities),
    }
    return join_results(results, {"": table})


def _build_rows(result: MatchResult) -> Table:
    tables, entities = result.dataset.current_tables, result.fit.entities
    is_current, lengths = ~result.dataset.is_retired, list(map(len, tables))
    results = {"table": np.repeat([1, 2], lengths)} if len(tables) == 2 else {}
    results |= {
        "id": np.concatenate([np.arange(length) for length in lengths]),
        "entity": result.entity_ids[is_current],
        "entity_size": entities.sizes[entities.labels[is_current]],
        "confidence": _round_probabilities(entities.confidences[is_current]),
    }
    return join_results(results, {"": Table.concat_rows(tables)})


def _build_pairs(result: MatchResult) -> Table:
    tables = result.dataset.current_tables
    left, right, probabilities = result.list_matches()
    results = {
        "left": left,
        "right": right,
        "entity": result.entity_ids[left],
        "probability": _round_probabilities(probabilities),
    }
    return join_results(
        results, {"left_": tables[0].take_rows(left), "right_": tables[-1].take_rows(right)}
    )


def _build_entities(result: MatchResult) -> Table:
    table, is_current = Table.concat_rows(result.dataset.current_tables), ~result.dataset.is_retired
    entity_ids, groups, sizes = np.unique(
        result.entity_ids[is_current], return_inverse=True, return_counts=True
    )
    confidences = result.fit.entities.confidences[is_current]
    lowest_confidences = np.ones(len(entity_ids))
    np.minimum.at(lowest_confidences, groups, confidences)
    results = {
        "entity": entity_ids,
        "entity_size": sizes,
        "confidence": _round_probabilities(lowest_confidences),
    }
    columns = {
        name: column.take_rows(_find_modal_rows(get_cells(table, name), groups, sizes))
        for name, column in table.columns.items()
    }
    return join_results(results, {"": table.with_columns(columns)})


def _find_modal_rows(cells: pa.Array, groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return for each group the first row with its most common non-blank cell."""
    keys = groups.astype(np.int64) << 32 | arrow_to_numpy(cells.dictionary_encode().indices)
    _, values, counts = np.unique(keys, return_inverse=True, return_counts=True)
    is_filled = match_strings(cells, r"\S")
    return np.lexsort((-counts[values] * is_filled, groups))[sizes.cumsum() - sizes]


def _round_probabilities(probabilities: np.ndarray) -> np.ndarray:
    return np.round(probabilities.astype(np.float64), PROBABILITY_DECIMALS)
