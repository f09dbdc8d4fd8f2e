"""Open a SOURCE argument: load a saved index, or build one from a data file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from nearkin.cli.compared_rows import (
    find_blank_rows,
    read_compared_rows,
    select_compared_columns,
    select_display_columns,
)
from nearkin.cli.hits import PayloadLookup
from nearkin.cli.inputs import resolve_source_paths
from nearkin.cli.options import ColumnOptions, InputOptions, MetricOptions
from nearkin.cli.output import Destination
from nearkin.errors import InputError
from nearkin.features.preprocessing import Preprocessor
from nearkin.files.file_types import detect_stored_type
from nearkin.index import Index
from nearkin.tables.table import Table

if TYPE_CHECKING:
    from nearkin.cli.dask_source import DaskSource


@dataclass(frozen=True)
class Source:
    """An index in this process. `DaskSource` has the same interface."""

    index: Index
    #: The rows that the index was built from; None if it was loaded.
    table: Table | None = None

    @classmethod
    def from_path(
        cls,
        path: Path,
        metric_options: MetricOptions,
        column_options: ColumnOptions,
        input_options: InputOptions,
    ) -> Self:
        if detect_stored_type(path) != "index":
            return cls.from_data_file(path, metric_options, column_options, input_options)
        index = Index.load(path)
        stored_metric = "features" if index.distance else index.metric
        is_compatible = (
            metric_options.metric in (None, "auto", stored_metric)
            and metric_options.get_parameters().items() <= index.metric_parameters.items()
            and not metric_options.lesson
        )
        if not is_compatible or column_options != ColumnOptions():
            raise InputError(
                f"{path} keeps the distance and columns that it was built with; to choose others, "
                "give the data file"
            )
        return cls(index)

    @classmethod
    def from_data_file(
        cls,
        path: Path,
        metric_options: MetricOptions,
        column_options: ColumnOptions,
        input_options: InputOptions,
        is_for_storage: bool = False,
    ) -> Self:
        table, preprocessor = read_compared_rows(
            path, metric_options, column_options, input_options, is_for_storage=is_for_storage
        )
        display, parameters = select_display_columns(table), metric_options.get_parameters()
        return cls(Index(table, preprocessor, display=display, **parameters), table)

    @property
    def preprocessor(self) -> Preprocessor:
        return self.index.preprocessor

    def get_source_paths(self, path: Path) -> list[Path]:
        """Return the files that this source, opened from `path`, was built from."""
        return resolve_source_paths(path, self.index.notes)

    def get_query_rows(self, ids: np.ndarray) -> Table | None:
        """Return items as queries, or None if their compared columns are not kept."""
        if self.table is not None and "image" not in self.preprocessor.roles.values():
            return self.table.take_rows(ids)
        return select_compared_columns(self.get_payload(ids), self.preprocessor)

    def find_blank_ids(self) -> np.ndarray:
        """Return the items whose compared columns are all blank."""
        ids = self.index.ids
        return ids[find_blank_rows(self.index.display(ids), self.preprocessor)]

    def get_payload(self, ids: np.ndarray) -> Table | None:
        return self.index.display(ids)

    def create_payload_lookup(self, destination: Destination) -> PayloadLookup:
        return destination.create_payload_lookup(self.index)


@contextmanager
def open_source(
    path: Path,
    metric_options: MetricOptions,
    column_options: ColumnOptions,
    input_options: InputOptions,
    scheduler: str | None,
) -> Iterator[Source | DaskSource]:
    if scheduler is None:
        yield Source.from_path(path, metric_options, column_options, input_options)
        return
    from nearkin.cli.dask_source import DaskSource, connect_client

    with connect_client(scheduler) as client:
        yield DaskSource(client, path, metric_options, column_options, input_options)
