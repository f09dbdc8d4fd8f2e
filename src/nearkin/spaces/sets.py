"""Python sets under the Jaccard distance, held as sparse rows with a column for each element."""

from collections.abc import Hashable, Iterable, Sequence, Set
from itertools import chain, pairwise, repeat
from typing import Any, Self

import numpy as np

from nearkin.errors import InputError, InputTypeError
from nearkin.spaces.base import require_sequence
from nearkin.spaces.csr import CsrRows, read_csr_state
from nearkin.spaces.sparse import SparseJaccardSpace
from nearkin.spaces.sparse_kernels import SizedRows
from nearkin.storage.archive import State

type Vocabulary = dict[Hashable, int]


def is_set_sequence(items: Any) -> bool:
    """Whether `items` is meant as a sequence of sets, judging by its first entry."""
    if isinstance(items, Set):
        return True
    if getattr(items, "ndim", 1) != 1 or not isinstance(items, Iterable):
        return False
    first: Any = frozenset() if iter(items) is items else next(iter(items), frozenset())
    has_strings = isinstance(first, list | tuple) and any(isinstance(cell, str) for cell in first)
    return has_strings or isinstance(first, Set | str)


class SetSpace(SparseJaccardSpace):
    """`columns` is the vocabulary, which maps each element to its column.

    All spaces of one index share it. Items extend it; a query's unknown elements count only in the
    query's size.
    """

    @classmethod
    def from_items(cls, items: Any, role: str = "item", width: int | None = None) -> Self:
        return cls._from_sets([], {}).convert_items(items, role)

    def convert_items(self, items: Any, role: str = "query") -> Self:
        sets = _validate_sets(items, role)
        if role == "item":
            _extend_vocabulary(self.columns, sets)
        return self._from_sets(sets, self.columns)

    @classmethod
    def _from_sets(cls, sets: Sequence[Set[Any]], vocabulary: Vocabulary) -> Self:
        sizes = np.fromiter(map(len, sets), np.int64, len(sets))
        columns = np.fromiter(map(vocabulary.get, chain.from_iterable(sets), repeat(-1)), np.int64)
        keys = np.sort((np.arange(len(sets)).repeat(sizes) << 32 | columns)[columns >= 0])
        rows = CsrRows.from_counts(np.bincount(keys >> 32, minlength=len(sets)), keys & 0xFFFFFFFF)
        return cls(rows, sizes.astype(np.float64), vocabulary)

    def parse_single_query(self, queries: Any) -> SizedRows | None:
        if type(queries) is not list or len(queries) != 1 or not isinstance(queries[0], Set):
            return None
        columns = [column for column in map(self.columns.get, queries[0]) if column is not None]
        columns.sort()
        offsets, sizes = np.array((0, len(columns))), np.array((len(queries[0]),), np.float64)
        return SizedRows(offsets, np.array(columns, np.int32), np.empty(0), sizes)

    def to_sets(self) -> list[set[Any]]:
        """Return the items as Python sets."""
        elements, columns = list(self.columns), self.rows.columns.tolist()
        bounds = pairwise(self.rows.offsets.tolist())
        return [{elements[column] for column in columns[start:stop]} for start, stop in bounds]

    def reset_vocabulary(self) -> Self:
        """Return the same sets over a new vocabulary, whose order no other set has influenced."""
        sets = self.to_sets()
        elements = sorted(set().union(*sets), key=repr)
        return self._from_sets(sets, {element: column for column, element in enumerate(elements)})

    def to_state(self) -> State:
        """Store only the elements of these sets, so that nothing of a removed set is kept."""
        used_columns, columns = np.unique(self.rows.columns, return_inverse=True)
        elements = map(list(self.columns).__getitem__, used_columns.tolist())
        return {
            "elements": [e.item() if isinstance(e, np.number | np.bool_) else e for e in elements],
            **self.rows._replace(columns=columns.astype(np.int32)).to_state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        vocabulary = {element: column for column, element in enumerate(state["elements"])}
        if len(vocabulary) < len(state["elements"]):
            raise ValueError("its sets' elements are not distinct")
        space = cls._from_rows(read_csr_state(state, len(vocabulary)), len(vocabulary), "item")
        return cls(space.rows, space.sizes, vocabulary)


def _validate_sets(items: Any, role: str) -> list[Set[Any]]:
    require_sequence(items, "set", role)
    sets = list(items)
    if not all(issubclass(set_type, Set) for set_type in set(map(type, sets))):
        row = next(row for row, item in enumerate(sets) if not isinstance(item, Set))
        raise InputTypeError(
            f"{role} row {{row}} is of type {type(sets[row]).__name__}, not a set", row_index=row
        )
    return sets


def _extend_vocabulary(vocabulary: Vocabulary, sets: list[Set[Any]]) -> None:
    new_elements = [e for e in dict.fromkeys(chain.from_iterable(sets)) if e not in vocabulary]
    for element in new_elements:
        if isinstance(element, float | np.floating) and element != element:
            row = next(row for row, elements in enumerate(sets) if element in elements)
            raise InputError("item row {row} holds NaN, which equals no element", row_index=row)
    columns = range(len(vocabulary), len(vocabulary) + len(new_elements))
    vocabulary.update(zip(new_elements, columns, strict=True))
