"""`Index`: exact k-nearest-neighbour search, range queries and self-joins under any distance."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from nearkin.errors import InputTypeError, MetricError
from nearkin.features.distance import Distance
from nearkin.features.metric_selection import fit_preprocessor
from nearkin.features.model_selection import ModelOption
from nearkin.features.preprocessing import Preprocessor
from nearkin.features.recipe import Recipe
from nearkin.index.index_file import IndexFiles, check_version
from nearkin.index.item_encoder import ItemEncoder, Rows
from nearkin.index.results import (
    EMPTY_SUMMARY,
    Nearest,
    Pairs,
    SearchSummary,
    Stats,
    Within,
    compute_stats,
)
from nearkin.index.serialization import (
    align_arrays,
    bind_function,
    build_item_arrays,
    compute_function_probe,
    deserialize_state,
    replace_pivots,
    serialize_state,
)
from nearkin.index.state import IndexState, check_item_count
from nearkin.index.validation import (
    clip_neighbor_count,
    resolve_subset_ids,
    validate_item_ids,
    validate_pivots,
    validate_radii,
    validate_radius,
)
from nearkin.index.violations import ViolationLatch
from nearkin.numerics.selection import NO_ID
from nearkin.runtime.threads import resolve_thread_count
from nearkin.search.connected_components import label_components
from nearkin.search.executor import QuerySource, SearchExecutor
from nearkin.search.limits import concatenate_hits
from nearkin.search.segment_set import SegmentSet
from nearkin.search.self_join import find_pairs, iter_pair_batches
from nearkin.search.self_neighbors import find_self_neighbors
from nearkin.spaces import DistanceFunction
from nearkin.spaces.registry import validate_metric_parameters
from nearkin.storage.archive import State, is_same_state
from nearkin.storage.file_lock import lock_file
from nearkin.storage.paths import PathLike
from nearkin.tables.table import Table
from nearkin.validation import validate_count, validate_ids

type Metric = str | DistanceFunction | Distance | Preprocessor
type PivotsArgument = Literal["auto", False] | int | ArrayLike | None

# A single query takes a few microseconds, so its result bypasses the named tuple's constructor,
# and only these exact types of radius bypass validation.
_create_tuple = tuple.__new__
_SCALAR_TYPES = frozenset([float, int, np.float64, np.float32, np.int64])


class Index:
    """An exact search index. Results equal a float64 brute-force scan, in (distance, id) order.

    Any number of threads may search at once, also while another adds or removes items.

    Parameters
    ----------
    items : array-like, sparse matrix, data frame or sequence
        One row or object for each item. Ids count them from 0.
    metric : str, callable or Distance, default="euclidean"
        The name of a metric, a function ``d(a, b)``, or a taught or Mahalanobis distance.
        ``"features"`` compares all of a table's columns, and ``"auto"`` chooses by the data.
    p : float, default=2
        The exponent of ``"minkowski"``, at least 1.
    packed : bool, default=False
        Whether rows of bits come packed by `numpy.packbits`, for ``"tanimoto"``, ``"jaccard"``
        and ``"hamming"``.
    pivots : "auto", int or sequence of int, optional
        Search with a pivot table: of an automatic size, of this size, or of these ids. For a
        function, this declares that it is a metric. Without it, a function is called on every
        item, which is exact for any function.
    threads : int, optional
        The number of threads for a batch of queries. The default is every available core.
    seed : int, default=0
        Seeds the sampling that tunes the filter. It changes the time, never a result.
    display : data frame or dict of columns, optional
        A row for each item, which `display` returns and `save` stores.
    notes : dict, optional
        Any JSON, which `save` stores.
    recipe : Recipe, optional
        Which columns of a table a named metric reads.
    weights : dict, optional
        How much each column of a table counts; 1 by default.
    model : str or dict, optional
        A pretrained model for text or images, as for `Recipe.fit`.

    Attributes
    ----------
    notes : dict
    threads : int or None

    Examples
    --------
    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> index.nearest([[3, 3]], k=2).ids
    array([[1, 0]])
    """

    # A pickle then names the public path, so that internal modules can move.
    __module__ = "nearkin"

    def __init__(
        self,
        items: Rows,
        metric: Metric = "euclidean",
        *,
        p: float | None = None,
        packed: bool = False,
        pivots: PivotsArgument = None,
        threads: int | None = None,
        seed: int = 0,
        display: Rows | None = None,
        notes: Mapping[str, Any] | None = None,
        recipe: Recipe | None = None,
        weights: Mapping[str, float] | None = None,
        model: ModelOption = None,
    ) -> None:
        if not isinstance(notes, Mapping | None):
            raise InputTypeError(f"notes must be a dict, not {type(notes).__name__}")
        check_item_count(*getattr(items, "shape", ())[:1])  # Before a mapped array is copied.
        seed, thread_count = validate_count(seed, "seed", minimum=0), resolve_thread_count(threads)
        pivot_setting = validate_pivots(pivots)
        preprocessor = fit_preprocessor(items, metric, recipe, weights=weights, model=model, p=p)
        parameters = validate_metric_parameters(preprocessor.metric, p, packed)
        encoder = ItemEncoder(preprocessor, parameters, uses_pivots=pivot_setting is not None)
        state = IndexState.from_items(items, display, encoder, pivot_setting, seed, thread_count)
        self._initialize_attributes(state, threads, dict(notes or {}))

    def _initialize_attributes(
        self, state: IndexState, threads: int | None, notes: dict[str, Any]
    ) -> None:
        # A search reads `_state` once, and a change replaces it whole, so only changes lock.
        self._state = state
        self._write_lock = threading.Lock()
        self._files = IndexFiles()
        self._latch = ViolationLatch()
        self._last_summary = EMPTY_SUMMARY
        self._is_loaded = False
        self.threads = threads
        self.notes = notes

    def __len__(self) -> int:
        return self._state.segment_set.item_count

    def __repr__(self) -> str:
        arguments = {"metric": self.distance or self.metric, **self.metric_parameters}
        return (
            f"Index({len(self):,} items, {', '.join(f'{k}={v!r}' for k, v in arguments.items())})"
        )

    @property
    def ids(self) -> np.ndarray:
        """The ids of the items, ascending."""
        return self._state.segment_set.ids

    @property
    def metric(self) -> str:
        """The name of the metric, or "function"."""
        return self._state.encoder.metric_name

    @property
    def metric_parameters(self) -> dict[str, Any]:
        """The `p` or `packed` argument, if the metric has one."""
        return dict(self._state.encoder.metric_parameters)

    @property
    def preprocessor(self) -> Preprocessor:
        """The conversion from raw rows to the items that the metric compares."""
        return self._state.encoder.preprocessor

    @property
    def distance(self) -> Distance | None:
        """The taught or Mahalanobis distance, if the metric is one."""
        return self.preprocessor.distance

    @property
    def recipe(self) -> Recipe | None:
        """Which columns of a table are read, under a named metric."""
        return self.preprocessor.recipe

    @property
    def stats(self) -> Stats:
        """The statistics of the latest search on any thread. Each result has its own `stats`."""
        return compute_stats(self._last_summary)

    def display(self, ids: ArrayLike) -> Table | None:
        """Return the display rows of the items with these `ids`, or None if there are none."""
        return self._state.get_display_rows(validate_ids(ids, "ids"))

    def nearest(
        self, queries: Rows | None = None, k: int = 10, *, among: ArrayLike | None = None
    ) -> Nearest:
        """Find the `k` nearest items of each query.

        Parameters
        ----------
        queries : same form as the items, optional
            If omitted, each item is a query and is excluded from its own neighbours.
        k : int, default=10
            With fewer items than this, the result has fewer columns.
        among : sequence of ids, or boolean mask, optional
            Search only these items.

        Returns
        -------
        Nearest
            ``(distances, ids)``, each with a row for each query.
        """
        state, source = self._state, None
        all_items = state.segment_set
        if type(k) is not int or k < 1:
            k = validate_count(k, "k")
        if queries is not None:
            rows = state.encoder.preprocess_rows(queries)
            if among is None and (found := all_items.find_nearest_one(rows, k)):
                result = _create_tuple(Nearest, found[:2])
                summary = (1, all_items.next_id, found[2], all_items.item_count)
                result._summary = self._last_summary = summary
                return result
            source = _create_source(state, rows)
        query_count = all_items.item_count if source is None else source.size
        subset = _select_subset(all_items, among, query_count)
        k = clip_neighbor_count(k, query_count, subset.item_count, source is None)
        with self._open_executor(subset) as executor:
            if source is None:
                result = Nearest(*find_self_neighbors(all_items, executor, k))
                result.queries = all_items.ids
            else:
                result = Nearest(*executor.find_nearest(source, k, np.full(query_count, np.inf)))
        row_count = all_items.next_id if source is None else query_count
        return result.with_summary(self._summarize_search(executor, subset, query_count, row_count))

    def nearest_within(
        self, queries: Rows, k: int, radius: ArrayLike, *, among: ArrayLike | None = None
    ) -> Within:
        """Find the `k` nearest items of each query, omitting those beyond `radius`.

        The parameters are those of `nearest` and `within`, and the result is that of `within`.
        """
        state, k = self._state, validate_count(k, "k")
        rows = state.encoder.preprocess_rows(queries)
        if among is None and (single := self._find_within_one(state.segment_set, rows, radius, k)):
            return single
        source, radii, subset = _prepare_range_query(state, rows, radius, among)
        k = min(k, subset.item_count)
        with self._open_executor(subset) as executor:
            distances, ids = executor.find_nearest(source, k, radii)
        is_hit = ids != NO_ID
        result = Within(is_hit.nonzero()[0], ids[is_hit], distances[is_hit])
        return result.with_summary(self._summarize_search(executor, subset, source.size))

    def within(self, queries: Rows, radius: ArrayLike, *, among: ArrayLike | None = None) -> Within:
        """Find every item at most `radius` from each query.

        Parameters
        ----------
        queries : same form as the items
        radius : float or array-like of shape (query_count,)
            Inclusive.
        among : sequence of ids, or boolean mask, optional
            Search only these items.

        Returns
        -------
        Within
            ``(query, ids, distances)``, with an entry for each hit.
        """
        state = self._state
        rows = state.encoder.preprocess_rows(queries)
        if among is None and (single := self._find_within_one(state.segment_set, rows, radius)):
            return single
        source, radii, subset = _prepare_range_query(state, rows, radius, among)
        with self._open_executor(subset) as executor:
            hits = concatenate_hits(
                lambda sample: executor.iter_within(source, radii, rows=sample),
                source.size,
                "within_batches",
            )
        return Within(*hits).with_summary(self._summarize_search(executor, subset, source.size))

    def within_batches(
        self, queries: Rows, radius: ArrayLike, *, among: ArrayLike | None = None
    ) -> Iterator[Within]:
        """Yield the result of `within` for consecutive ranges of the queries, in bounded memory."""
        state = self._state
        rows = state.encoder.preprocess_rows(queries)
        source, radii, subset = _prepare_range_query(state, rows, radius, among)
        with self._open_executor(subset) as executor:
            for hits in executor.iter_within(source, radii):
                yield Within(*hits).with_summary(
                    self._summarize_search(executor, subset, source.size)
                )
        self._summarize_search(executor, subset, source.size)

    def pairs(self, radius: float) -> Pairs:
        """Find every pair of items at most `radius` apart, once: a self-join.

        Parameters
        ----------
        radius : float
            Inclusive.

        Returns
        -------
        Pairs
            ``(left, right, distances)``, with an entry for each pair and ``left < right``.
        """
        items = self._state.segment_set
        radius = validate_radius(radius, items.prototype.is_metric)
        with self._open_executor(items) as executor:
            result = Pairs(*find_pairs(items, executor, radius))
        return result.with_summary(self._summarize_join(executor, items))

    def pair_batches(self, radius: float) -> Iterator[Pairs]:
        """Yield the result of `pairs` for consecutive ranges of the items, in bounded memory."""
        items = self._state.segment_set
        radius = validate_radius(radius, items.prototype.is_metric)
        with self._open_executor(items) as executor:
            for hits in iter_pair_batches(items, executor, radius):
                yield Pairs(*hits).with_summary(self._summarize_join(executor, items))
        self._summarize_join(executor, items)

    def groups(self, radius: float) -> np.ndarray:
        """Label the connected components of `pairs(radius)`, without listing the pairs.

        Returns
        -------
        ndarray of int64, shape (len(self),)
            The component of each of `ids`, numbered from 0 in order of first appearance.
        """
        items = self._state.segment_set
        radius = validate_radius(radius, items.prototype.is_metric)
        with self._open_executor(items) as executor:
            labels = label_components(items, executor, radius)
        self._summarize_join(executor, items)
        return labels

    def add(self, items: Rows, *, display: Rows | None = None) -> np.ndarray:
        """Add items, without rebuilding the index.

        Parameters
        ----------
        items : same form as the earlier items
        display : data frame or dict of columns, optional
            Required exactly if the index has display rows.

        Returns
        -------
        ndarray of int64
            The new ids.
        """
        with self._write_lock, self._latch.record_violations():
            first_id = self._state.segment_set.next_id
            self._state = self._state.add_items(items, display)
            return np.arange(first_id, self._state.segment_set.next_id)

    def remove(self, ids: ArrayLike) -> None:
        """Remove the items with these `ids`. No other id changes, and no id is ever reused."""
        with self._write_lock:
            next_id = self._state.segment_set.next_id
            self._state = self._state.remove_ids(validate_item_ids(ids, "ids", len(self), next_id))

    def save(self, path: PathLike, *, sources: Iterable[PathLike | None] = ()) -> None:
        """Write a `.nk` file atomically, with the filters and with nothing of a removed item.

        An existing file is replaced only if it is an index, and has not changed since this index
        last read or wrote it.

        Parameters
        ----------
        path : str or path-like
        sources : iterable of paths, optional
            The files that the items came from. The result is no more readable than any of them.
        """
        with self._write_lock:
            tree = self._serialize_index()
            tree["function_probe"] = compute_function_probe(tree)
            self._files.write_tree(path, tree, sources)

    @classmethod
    def load(
        cls,
        path: PathLike,
        metric: Metric | None = None,
        *,
        pivots: PivotsArgument = None,
        threads: int | None = None,
    ) -> Self:
        """Read a `.nk` file.

        Parameters
        ----------
        path : str or path-like
        metric : callable, optional
            The distance function, if the index was built with one. A file holds no code.
        pivots : "auto", int, sequence of int or False, optional
            Replaces the stored setting, as for `Index`; False for no pivots. If it differs, the
            filter is rebuilt.
        threads : int, optional
            As for `Index`.
        """
        files = IndexFiles()
        with files.open_tree(path) as tree:
            is_function = tree["items"]["kind"] == "function"
            if is_function:
                if not callable(metric):
                    raise MetricError(f"{path} was built with a function; pass it again as metric=")
                bind_function(tree, metric)
            if pivots is not None:
                replace_pivots(tree, validate_pivots(pivots))
            index = cls.__new__(cls)
            index._deserialize_index(tree, threads, f"index {path}")
        index._files = files
        if not (is_function or metric is None or index._has_metric(metric)):
            raise MetricError(
                f"{path} holds its own metric, {index.distance or index.metric}; leave metric= "
                "out, or build a new index"
            )
        return index

    @classmethod
    @contextmanager
    def editing(
        cls,
        path: PathLike,
        metric: Metric | None = None,
        *,
        pivots: PivotsArgument = None,
        sources: Iterable[PathLike | None] = (),
    ) -> Iterator[Self]:
        """Lock and load a file, and save it if the block succeeds. Other editors wait.

        The parameters are those of `load` and `save`.
        """
        with lock_file(path):
            index = cls.load(path, metric, pivots=pivots)
            yield index
            index.save(path, sources=sources)

    def __getstate__(self) -> State:
        with self._write_lock:
            tree = self._serialize_index()
        return tree | {"items": build_item_arrays(tree["items"]), "threads": self.threads}

    def __setstate__(self, tree: State) -> None:
        check_version(tree["version"], "this pickled index")
        tree = tree | {"segments": align_arrays(tree.get("segments"))}
        self._deserialize_index(tree, tree["threads"], "pickled index")

    def __copy__(self) -> Self:
        index = type(self).__new__(type(self))
        index._initialize_attributes(self._state, self.threads, self.notes)
        index._latch, index._is_loaded = self._latch, self._is_loaded
        return index

    def _serialize_index(self) -> State:
        if not self._is_loaded:  # A stored index already holds its distance.
            self.preprocessor.require_storable()
        # Keeping the purged state spares the next save from rebuilding the same segments.
        self._state = self._state.purge_removed_items()
        is_violated = self._latch.is_violated
        return serialize_state(self._state) | {"metric_violated": is_violated, "notes": self.notes}

    def _deserialize_index(self, tree: State, threads: int | None, subject: str) -> None:
        state = deserialize_state(tree, resolve_thread_count(threads), subject)
        self._initialize_attributes(state, threads, tree["notes"])
        self._is_loaded = True
        self._latch.is_violated = bool(tree.get("metric_violated"))

    def _has_metric(self, metric: Metric) -> bool:
        if self.distance is None:
            return isinstance(metric, str) and metric == self.metric
        if not isinstance(metric, Distance):
            return False
        if metric.recipe.feature_count != self.distance.recipe.feature_count:
            return False
        # `remove` may have pruned the stored distance's vocabulary, so both are pruned alike.
        given = replace(self.preprocessor, distance=metric)
        other = replace(self._state, encoder=replace(self._state.encoder, preprocessor=given))
        first, second = (s.prune_vocabulary().encoder.preprocessor for s in (other, self._state))
        return is_same_state(first.to_state(), second.to_state())

    def _find_within_one(
        self, items: SegmentSet, rows: Any, radius: Any, k: int | None = None
    ) -> Within | None:
        """Run a range query in the single-query kernels; return None if it needs the batch path."""
        if type(radius) not in _SCALAR_TYPES or not (
            radius >= 0 or (radius < 0 and not items.prototype.is_metric)
        ):
            return None
        if (found := items.find_within_one(rows, float(radius), k)) is None:
            return None
        result = _create_tuple(Within, found[:3])
        result._summary = self._last_summary = (1, items.next_id, found[3], items.item_count)
        return result

    @contextmanager
    def _open_executor(self, segment_set: SegmentSet) -> Iterator[SearchExecutor]:
        with self._latch.guard_search():
            yield SearchExecutor(segment_set, resolve_thread_count(self.threads))

    def _summarize_search(
        self, executor: SearchExecutor, items: SegmentSet, query_count: int, row_count: int = 0
    ) -> SearchSummary:
        counts = sum(executor.distance_counts), query_count * items.item_count
        self._last_summary = summary = (row_count or query_count, items.next_id, *counts)
        return summary

    def _summarize_join(self, executor: SearchExecutor, items: SegmentSet) -> SearchSummary:
        counts = sum(executor.distance_counts), items.item_count * (items.item_count - 1) // 2
        self._last_summary = summary = (items.next_id, items.next_id, *counts)
        return summary


def _create_source(state: IndexState, rows: Any) -> QuerySource:
    return QuerySource.from_space(state.encoder.convert_items(rows, "query"))


def _prepare_range_query(
    state: IndexState, rows: Any, radius: ArrayLike, among: ArrayLike | None
) -> tuple[QuerySource, np.ndarray, SegmentSet]:
    source, items = _create_source(state, rows), state.segment_set
    radii = validate_radii(radius, source.size, items.prototype.is_metric)
    return source, radii, _select_subset(items, among, source.size)


def _select_subset(items: SegmentSet, among: ArrayLike | None, query_count: int) -> SegmentSet:
    if among is None:
        return items
    return items.select_ids(resolve_subset_ids(among, items.ids, items.next_id), query_count)
