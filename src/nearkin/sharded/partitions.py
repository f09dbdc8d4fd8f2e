"""Load partitions on the workers, and fit one encoder for all of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import dask
from dask.delayed import Delayed
from distributed import Client, Future

from nearkin.errors import InputError, InputTypeError
from nearkin.features.metric_selection import fit_preprocessor
from nearkin.index.item_encoder import ItemEncoder
from nearkin.spaces.callable_metric import METRIC_CHECK_SAMPLE_SIZE
from nearkin.spaces.registry import validate_metric_parameters
from nearkin.tables.table import Table, as_table, is_tabular

# The roles of a table's columns are inferred from this many of its first rows.
HEAD_ROW_COUNT = 1000


def submit_partitions(partitions: Any, client: Client) -> list[Future]:
    """Return a future of each partition, which Dask can recompute if a worker is lost."""
    if hasattr(partitions, "to_delayed"):
        return client.compute(_split_collection(partitions))
    if not isinstance(partitions, Sequence) or isinstance(partitions, str | bytes):
        raise InputTypeError(
            "partitions must be a Dask array, frame or bag, or a list of batches, not "
            f"{type(partitions).__name__}; for rows in memory, use nearkin.Index"
        )
    batches: Sequence[Any] = partitions or [[]]
    return [_submit_batch(batch, number, client) for number, batch in enumerate(batches)]


def _split_collection(collection: Any) -> list[Delayed]:
    if not hasattr(collection, "chunks"):
        return list(collection.to_delayed())
    if not collection.ndim:
        raise InputError("a Dask array needs a row for each item, but this one is a scalar")
    row_chunked = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return list(row_chunked.to_delayed().ravel())


def _submit_batch(batch: Any, number: int, client: Client) -> Future:
    if isinstance(batch, Future):
        return batch
    if dask.is_dask_collection(batch):
        return client.compute(batch)
    if isinstance(batch, str | bytes | set | frozenset) or not hasattr(batch, "__len__"):
        raise InputTypeError(
            f"partition {number} is one {type(batch).__name__}, but each must be a batch of items"
        )
    return send_value(batch, client)


def send_value(value: Any, client: Client) -> Future:
    """Put `value` on the cluster. Unlike a scattered value, it survives the loss of a worker."""
    return client.submit(_ConstantTask(value), pure=False)


class _ConstantTask:
    """Hides a value from Dask, which would traverse a list in search of tasks and futures."""

    __name__ = "constant"

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


def count_rows(rows: Any) -> int:
    """Return the number of items in a partition."""
    if isinstance(rows, Mapping):
        return len(as_table(rows))
    return int(rows.shape[0]) if getattr(rows, "shape", ()) else len(rows)


def take_head(rows: Any, metric: Any) -> Any:
    """Return the first rows of a partition, as a table if the metric reads columns by name."""
    if is_tabular(rows) and (isinstance(rows, Table | Mapping) or not callable(metric)):
        return as_table(rows).take_rows(slice(HEAD_ROW_COUNT))
    rows = rows.tocsr() if hasattr(rows, "tocsr") else rows
    return rows[: METRIC_CHECK_SAMPLE_SIZE if callable(metric) else HEAD_ROW_COUNT]


def fit_encoder(
    heads: list[Any], metric: Any, p: Any, packed: Any, uses_pivots: bool, row_count: int
) -> ItemEncoder:
    """Return the encoder that an `Index` of all `row_count` rows would have, from the first."""
    rows = Table.concat_rows(heads) if all(isinstance(h, Table) for h in heads) else heads[0]
    preprocessor = fit_preprocessor(rows, metric, p=p)
    is_fitted = isinstance(metric, str) and (
        preprocessor.distance is not None or preprocessor.can_prune_vocabulary
    )
    if is_fitted and count_rows(rows) < row_count:
        raise InputError(
            f"metric={metric!r} fits scales or a vocabulary to these items, but would see only the "
            f"first {count_rows(rows):,} of {row_count:,}; build an Index of a sample, and pass "
            "its .preprocessor as the metric"
        )
    parameters = validate_metric_parameters(preprocessor.metric, p, packed)
    encoder = ItemEncoder(preprocessor, parameters, uses_pivots).fit_columns(rows)
    space = encoder.encode_rows(rows, "item")
    return encoder.with_prototype(space) if len(space) else encoder
