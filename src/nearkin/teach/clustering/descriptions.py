"""Describes a group by the words, category values and numbers that best distinguish it.

Every candidate term is a variable over the sampled rows: the presence of a word or value, or a
standardised number. Its score is its correlation with membership of the group.
"""

import re
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nearkin.features.recipe import Recipe
from nearkin.tables.number_parsing import is_missing_marker
from nearkin.tables.table import Table
from nearkin.teach.caching import single_threaded_property
from nearkin.teach.clustering.sample import TrainingSample

if TYPE_CHECKING:
    from scipy.sparse import csr_array

TERM_COUNT = 3
MIN_CORRELATION = 0.1
MIN_RELATIVE_CORRELATION = 0.35  # Of the group's best term.
MAX_TEXT_LENGTH = 1000  # Characters of a cell in which words are counted.
MAX_TERM_LENGTH = 40

# Chinese, Japanese and Thai have no spaces, so pairs of characters stand in for words. Other words
# start with a letter, and may contain combining marks or end as C++ and C# do.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_UNSPACED_PAIR = re.compile(f"(?=([{_UNSPACED}]{{2}}))")
_WORD = re.compile(
    rf"[^\W\d_{_UNSPACED}](?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0dff]|['’](?=\w)|[+#])+"
)

_COMPARATIVES = {"number": ("high", "low"), "date": ("late", "early")}


class _Terms(NamedTuple):
    values: csr_array  # Of shape (term_count, sample_size).
    phrases: list[str]
    opposite_phrases: list[str]  # For a negative correlation; "" if there is none.


class GroupDescriber:
    """The terms of a sample. Vectors and pictures have none."""

    def __init__(self, table: Table, recipe: Recipe, sample: TrainingSample) -> None:
        self._table, self._recipe, self._sample = table, recipe, sample

    def describe_groups(self, labels: np.ndarray) -> dict[int, str]:
        """Return up to TERM_COUNT comma-separated terms for each group in the sample."""
        terms, labels = self._terms, labels[self._sample.rows]
        if terms is None:
            return {}
        means = terms.values.mean(axis=1)
        deviations = np.sqrt((terms.values.power(2).mean(axis=1) - means**2).clip(0)) + 1e-6
        has_opposite = np.array([bool(phrase) for phrase in terms.opposite_phrases])
        descriptions = {}
        for group_id in np.unique(labels).tolist():
            is_member = (labels == group_id).astype(np.float64)
            share = is_member.mean()
            covariances = terms.values @ is_member / len(labels) - means * share
            correlations = covariances / (deviations * np.sqrt(share * (1 - share)) + 1e-9)
            scores = np.where(has_opposite, np.abs(correlations), correlations)
            threshold = max(MIN_CORRELATION, MIN_RELATIVE_CORRELATION * scores.max())
            selected = np.flatnonzero(scores >= threshold)
            selected = selected[np.argsort(-scores[selected], kind="stable")[:TERM_COUNT]]
            descriptions[group_id] = ", ".join(
                (terms.phrases if correlations[i] > 0 else terms.opposite_phrases)[i]
                for i in selected
            )
        return descriptions

    @single_threaded_property
    def _terms(self) -> _Terms | None:
        from scipy import sparse

        rows, occurrences = self._sample.rows, defaultdict(list)
        numbers, phrases, opposite_phrases = [], [], []
        for name, span in self._recipe.spans.items():
            role = self._recipe.roles[name]
            if role in _COMPARATIVES:
                values = self._sample.features[rows, span.start].astype(np.float64)
                values -= values[0]
                numbers.append(values / (np.abs(values).max() or 1.0))
                phrases.append(f"{_COMPARATIVES[role][0]} {name}")
                opposite_phrases.append(f"{_COMPARATIVES[role][1]} {name}")
            elif role in ("text", "category"):
                for index, cell in enumerate(self._table.get_strings(name, rows)):
                    terms = _extract_words(cell) if role == "text" else _format_value(name, cell)
                    for term in terms:
                        occurrences[term].append(index)
        repeated = {term: indices for term, indices in occurrences.items() if len(indices) > 1}
        if not (numbers or repeated):
            return None
        starts = np.cumsum([0, *map(len, repeated.values())])
        columns = np.array([i for indices in repeated.values() for i in indices], np.int64)
        presence = sparse.csr_array(
            (np.ones(len(columns)), columns, starts), shape=(len(repeated), len(rows))
        )
        presence.sum_duplicates()
        dense = sparse.csr_array(np.reshape(numbers, (-1, len(rows))))
        return _Terms(
            sparse.vstack([dense, presence], format="csr"),
            [*phrases, *repeated],
            opposite_phrases + [""] * len(repeated),
        )


def _extract_words(text: str) -> list[str]:
    text = text[:MAX_TEXT_LENGTH].lower()
    words = dict.fromkeys(_WORD.findall(text) + _UNSPACED_PAIR.findall(text))
    return [word for word in words if len(word) <= MAX_TERM_LENGTH]


def _format_value(column: str, cell: str) -> list[str]:
    value = cell.strip()[:MAX_TERM_LENGTH]
    return [f"{column}: {value}" if value and not is_missing_marker(value) else f"no {column}"]
