"""Open a directory of Parquet files as a SOURCE that stays on the workers of a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nearkin.cli.compared_rows import (
    find_blank_rows,
    read_compared_rows,
    select_compared_columns,
    select_display_columns,
)
from nearkin.cli.hits import PayloadLookup
from nearkin.cli.messages import print_message
from nearkin.cli.options import ColumnOptions, InputOptions, MetricOptions
from nearkin.cli.output import Destination
from nearkin.errors import FileError, InputError
from nearkin.files.formats.parquet import PARQUET_EXTENSIONS, list_parquet_files, read_parquet
from nearkin.files.options import ReadResult
from nearkin.files.reading import translate_read_errors
from nearkin.formatting import format_count, format_names
from nearkin.sharded import ShardedIndex
from nearkin.sharded.serialization import estimate_size
from nearkin.tables.notation import Notation
from nearkin.tables.table import Table, normalize_name

# isort: split
# Imported last, so that without Dask the error is the one from `sharded`, which names the extra.
from distributed import Client, Future, KilledWorker, Security

# Column roles and the metric are inferred from the first rows, which are sent to the client.
MAX_HEAD_ROWS, MAX_HEAD_BYTES = 100_000, 2**26

# A longer timeout tolerates a busy scheduler; a shorter one reports a wrong address sooner.
CONNECT_TIMEOUT_SECONDS = 10


@contextmanager
def connect_client(address: str) -> Iterator[Client]:
    if not address.strip():  # Given no address, Dask would start a cluster of its own.
        raise InputError("--scheduler needs an address, such as tls://HOST:8786")
    if address.startswith("tls://") and not Security().get_tls_config_for_role("client")["cert"]:
        raise FileError(
            f"cannot connect to {address}: Dask's configuration has no TLS key for a client; set "
            "ca-file, client.cert and client.key under distributed.comm.tls"
        )
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise FileError(f"cannot connect to a Dask scheduler at {address}: {cause}") from error
    with client:
        if not client.nthreads():
            print_message(f"Waiting for a worker to join {address}.")
        try:
            yield client
        except (KilledWorker, CancelledError) as error:
            raise FileError(f"the cluster at {address} could not finish: {error}") from error


class PartitionSummary(NamedTuple):
    row_count: int
    byte_count: int
    #: The partition's columns, with no rows.
    schema: Table


class DaskSource:
    """A `Source` with one shard for each file."""

    def __init__(
        self,
        client: Client,
        path: Path,
        metric_options: MetricOptions,
        column_options: ColumnOptions,
        input_options: InputOptions,
    ) -> None:
        if input_options.previews:
            raise InputError("--previews cannot be used with --scheduler")
        self._client = client
        self._files: list[Path] = self._submit_task(_list_files, path.absolute()).result()
        notation, root = Notation(input_options.decimal, input_options.dates), path.absolute()
        tables = [self._submit_task(_read_partition, file, root, notation) for file in self._files]
        futures = [self._submit_task(_summarize_partition, table) for table in tables]
        summaries: list[PartitionSummary] = [future.result() for future in futures]
        self._offsets = np.cumsum([0, *(summary.row_count for summary in summaries)])
        nonempty = [index for index, summary in enumerate(summaries) if summary.row_count]
        if not nonempty:
            raise InputError(f"the Parquet files in {path} have no rows")
        schemas = {self._files[index]: summaries[index].schema for index in nonempty}
        _check_schemas(schemas)
        row_count = int(self._offsets[-1])
        files = format_count(len(tables), "file")
        print_message(f"Read {path}: {format_count(row_count, 'row')} in {files}.")

        byte_count = sum(summary.byte_count for summary in summaries)
        head_size = max(min(MAX_HEAD_ROWS, MAX_HEAD_BYTES * row_count // byte_count), 1)
        head_parts = [
            self._submit_task(Table.take_rows, tables[index], slice(size)).result()
            for index in nonempty
            if (size := head_size - self._offsets[index]) > 0
        ]
        head = Table.concat_rows(head_parts)
        _, self.preprocessor = read_compared_rows(
            path, metric_options, column_options, input_options, read=lambda *_: ReadResult(head)
        )
        is_scaled = self.preprocessor.distance is not None and metric_options.lesson is None
        if is_scaled and len(head) < row_count:
            raise InputError(
                f"the features distance would be scaled to only the first {len(head):,} rows; name "
                "a --metric, or teach on a sample of the rows and give --lesson"
            )

        self._payloads = [self._submit_task(select_display_columns, table) for table in tables]
        # Concatenated with every lookup, so that column types do not vary with the results.
        self._payload_schema = select_display_columns(Table.concat_rows(list(schemas.values())))
        partitions = [tables[index] for index in nonempty]
        self.index = ShardedIndex(
            partitions, self.preprocessor, client=client, **metric_options.get_parameters()
        )

    def get_query_rows(self, ids: np.ndarray) -> Table | None:
        return select_compared_columns(self.get_payload(ids), self.preprocessor)

    def find_blank_ids(self) -> np.ndarray:
        futures = [self._submit_task(find_blank_rows, t, self.preprocessor) for t in self._payloads]
        parts = zip(self._client.gather(futures), self._offsets, strict=False)
        return np.concatenate([rows + offset for rows, offset in parts])

    def get_source_paths(self, path: Path) -> list[Path]:
        return self._files

    def create_payload_lookup(self, destination: Destination) -> PayloadLookup:
        return self.get_payload

    def get_payload(self, ids: np.ndarray) -> Table | None:
        if self._payload_schema is None:
            return None
        distinct_ids, inverse = np.unique(ids, return_inverse=True)
        ids_by_file = np.split(distinct_ids, np.searchsorted(distinct_ids, self._offsets[1:-1]))
        parts = [
            self._submit_task(Table.take_rows, table, file_ids - offset)
            for table, file_ids, offset in zip(
                self._payloads, ids_by_file, self._offsets, strict=False
            )
            if len(file_ids)
        ]
        payload = Table.concat_rows([self._payload_schema, *self._client.gather(parts)])
        return payload.take_rows(inverse)

    def _submit_task(self, task: Callable[..., object], *arguments: object) -> Future:
        return self._client.submit(task, *arguments, pure=False)


def _list_files(path: Path) -> list[Path]:
    if not path.exists():
        raise FileError(f"cannot read {path}: the workers see no such directory")
    if path.is_dir() and (files := list_parquet_files(path)):
        return files
    if path.is_file() and path.suffix in PARQUET_EXTENSIONS:
        return [path]
    raise InputError(
        f"--scheduler needs a directory of Parquet files, and there are none in {path}"
    )


def _read_partition(file: Path, root: Path, notation: Notation) -> Table:
    with translate_read_errors(file):
        return Table(read_parquet(file, root).table.columns, notation=notation)


def _summarize_partition(table: Table) -> PartitionSummary:
    return PartitionSummary(len(table), estimate_size(table), table.take_rows(slice(0)))


def _check_schemas(schemas: dict[Path, Table]) -> None:
    (first_file, expected), *others = schemas.items()
    for file, schema in others:
        if set(map(normalize_name, schema.names)) != set(map(normalize_name, expected.names)):
            raise InputError(
                f"{file} has the columns {format_names(schema.names)}, but {first_file} has "
                f"{format_names(expected.names)}; the files must be partitions of one table"
            )
