"""The filter for a distance that embeds in Euclidean space: a Euclidean filter on the embedding."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from nearkin.search.filters.base import (
    CandidateBatch,
    CandidateFilter,
    SearchParameters,
    check_array,
    tuple_from_state,
)
from nearkin.search.single_query import IdMap, ResultBatch, SingleQuerySearch
from nearkin.spaces import Space
from nearkin.spaces.embeddable import EmbeddableSpace, EmbeddingFrame
from nearkin.storage.archive import State


class EmbeddingFilter(CandidateFilter[EmbeddingFrame]):
    """Passes each search to an inner filter, with the spaces viewed in the segment's frame.

    Once built, the inner filter must ask for the coordinates of queries only.
    """

    kind, state_type, space_type = "euclidean_embedding", EmbeddingFrame, EmbeddableSpace
    version = 2

    def __init__(self, state: EmbeddingFrame, inner: CandidateFilter[Any]) -> None:
        super().__init__(state)
        self.inner = inner

    @classmethod
    def build_filter(
        cls,
        space: EmbeddableSpace,
        build_inner: Callable[[Any], tuple[CandidateFilter[Any], np.ndarray]],
    ) -> tuple[Self, np.ndarray]:
        frame, embedded = space.embed_items()
        inner, order = build_inner(embedded)
        return cls(frame, inner), order

    @classmethod
    def from_nested_state(cls, state: State, space: Space, inner: CandidateFilter[Any]) -> Self:
        restored = cls(tuple_from_state(EmbeddingFrame, state), inner)
        restored.validate_state(space)
        return restored

    def validate_state(self, space: Any) -> None:
        check_array(self.state.center, np.float64, (space.width,))
        if not self.state.radius > 0:
            raise ValueError(f"the stored embedding has the radius {self.state.radius}")

    @property
    def batch_size(self) -> int:
        return self.inner.batch_size

    def iter_candidates(
        self, space: Any, queries: Any, thresholds: np.ndarray, parameters: SearchParameters
    ) -> Iterator[CandidateBatch]:
        space, queries = space.with_frame(self.state), queries.with_frame(self.state)
        return self.inner.iter_candidates(space, queries, thresholds, parameters)

    def bind_single_query(self, space: Any, id_map: IdMap) -> SingleQuerySearch | None:
        return self.inner.bind_single_query(space.with_frame(self.state), id_map)

    def find_nearest(
        self, space: Any, id_map: IdMap, queries: Any, results: ResultBatch
    ) -> int | None:
        space, queries = space.with_frame(self.state), queries.with_frame(self.state)
        return self.inner.find_nearest(space, id_map, queries, results)
