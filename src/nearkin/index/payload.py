"""The display rows of an index's items, in size-tiered parts so that an addition copies few."""

from dataclasses import dataclass

import numpy as np

from nearkin.tables.table import Table


@dataclass(frozen=True, eq=False)
class PayloadStore:
    """An immutable map from ids to table rows. Rows of removed items stay in memory, unsaved.

    Attributes
    ----------
    parts : tuple of (ids, table)
        Ascending ids and their rows. Each part is under half as long as the one before it.
    """

    parts: tuple[tuple[np.ndarray, Table], ...] = ()

    def add_rows(self, ids: np.ndarray, table: Table) -> PayloadStore:
        """Return a store that also has these rows, whose `ids` are above all earlier ones."""
        if self.parts and not len(ids):
            return self
        parts = list(self.parts)
        while parts and len(parts[-1][0]) <= 2 * len(ids):
            earlier_ids, earlier_table = parts.pop()
            ids, table = np.append(earlier_ids, ids), Table.concat_rows([earlier_table, table])
        return PayloadStore((*parts, (ids, table)))

    def get_rows(self, ids: np.ndarray) -> Table:
        """Return the rows of `ids`, in that order."""
        first_ids = [part_ids[0] for part_ids, _ in self.parts[1:]]
        part_indices = np.searchsorted(first_ids, ids, "right")
        tables = [
            table.take_rows(np.searchsorted(part_ids, ids[part_indices == part_index]))
            for part_index, (part_ids, table) in enumerate(self.parts)
        ]
        if len(tables) == 1:
            return tables[0]
        positions = np.argsort(part_indices, kind="stable").argsort()
        return Table.concat_rows(tables).with_notation_of(tables[0]).take_rows(positions)
