"""Choose the candidate filter for a space, and name the filters for stored indexes."""

from typing import Any, Literal

import numpy as np

from nearkin.search.filters.base import CandidateFilter
from nearkin.search.filters.bit_sliced import BitSlicedFilter
from nearkin.search.filters.box_tree import MAX_BOX_WIDTH
from nearkin.search.filters.brute_force import BruteForceFilter
from nearkin.search.filters.euclidean_embedding import EmbeddingFilter
from nearkin.search.filters.inverted_index import InvertedIndexFilter
from nearkin.search.filters.pca_filter import PcaFilter
from nearkin.search.filters.pivot_table import FunctionPivotFilter, PivotFilter
from nearkin.search.filters.qgram import QgramFilter
from nearkin.search.filters.vector_tree import VectorTreeFilter
from nearkin.spaces import Space
from nearkin.spaces.binary import BinarySpace
from nearkin.spaces.callable_metric import CallableSpace
from nearkin.spaces.dense import VectorSpace
from nearkin.spaces.embeddable import EmbeddableSpace
from nearkin.spaces.norms import L2
from nearkin.spaces.sparse import SparseSpace
from nearkin.spaces.strings import StringSpace

#: None for the space's own filter. Otherwise a pivot table: of as many pivots as pay for
#: themselves, of this number, or of these items.
type Pivots = Literal["auto"] | int | Space | None

#: A filter, and the order in which it expects the items that it was built from.
type BuiltFilter = tuple[CandidateFilter[Any], np.ndarray]

# Up to this many vectors are scanned: a filter would cost more than it saves. For a function, that
# holds only while they are no more than the pivots would be.
MAX_UNFILTERED_ITEMS = 64
MAX_UNFILTERED_FUNCTION_ITEMS = 8

_STORED_TYPES: list[type[CandidateFilter[Any]]] = [
    BitSlicedFilter,
    BruteForceFilter,
    EmbeddingFilter,
    FunctionPivotFilter,
    InvertedIndexFilter,
    PcaFilter,
    PivotFilter,
    QgramFilter,
    VectorTreeFilter,
]
FILTER_TYPES = {filter_type.kind: filter_type for filter_type in _STORED_TYPES}


def build_filter(space: Space, seed: int, thread_count: int, pivots: Pivots = None) -> BuiltFilter:
    """Build the filter that suits a non-empty `space`."""
    if isinstance(space, CallableSpace):
        if not space.is_metric or (
            pivots in (None, "auto") and len(space) <= MAX_UNFILTERED_FUNCTION_ITEMS
        ):
            return BruteForceFilter.build_filter(space)
        return _build_pivot_filter(FunctionPivotFilter, space, seed, 1, pivots or "auto")
    if pivots is not None and space.is_metric:
        return _build_pivot_filter(PivotFilter, space, seed, thread_count, pivots)
    match space:
        case VectorSpace() if len(space) <= MAX_UNFILTERED_ITEMS:
            return BruteForceFilter.build_filter(space)
        case EmbeddableSpace() if not space.frame.radius:
            return EmbeddingFilter.build_filter(
                space, lambda s: build_filter(s, seed, thread_count)
            )
        case VectorSpace() if space.norm == L2 and space.coordinate_count > MAX_BOX_WIDTH:
            return PcaFilter.build_filter(space, seed, thread_count)
        case VectorSpace():
            return VectorTreeFilter.build_filter(space, seed)
        case StringSpace():
            return QgramFilter.build_filter(space, seed)
        case BinarySpace():
            return BitSlicedFilter.build_filter(space, seed)
        case SparseSpace() if space.metric != "chebyshev":  # A maximum is no sum over columns.
            return InvertedIndexFilter.build_filter(space)
    return BruteForceFilter.build_filter(space)


def _build_pivot_filter(
    filter_type: type[PivotFilter], space: Space, seed: int, thread_count: int, pivots: Pivots
) -> BuiltFilter:
    from nearkin.pivots import select_index_pivots

    if isinstance(pivots, Space):
        return filter_type.build_filter(space, pivots, thread_count)
    count = min(pivots, len(space)) if isinstance(pivots, int) else None
    rows = select_index_pivots(space, seed, thread_count, count=count)
    if not len(rows):
        return BruteForceFilter.build_filter(space)
    return filter_type.build_filter(space, rows, thread_count)
