"""Builds a lesson's dataset for a newer version of its rows."""

from collections.abc import Collection
from dataclasses import astuple, dataclass, replace

import numpy as np

from nearkin.errors import InputError
from nearkin.formatting import format_count
from nearkin.tables.table import Table
from nearkin.teach.dataset import Dataset
from nearkin.teach.row_matching import get_shared_columns, match_rows

# When more than this share of the rows is new, scales and vocabularies are fitted again.
REFIT_SHARE = 0.2


@dataclass(frozen=True)
class RowChanges:
    """What `update_rows` found. It is false if nothing changed.

    Attributes
    ----------
    added, removed, edited, moved : int
        Counts of rows.
    retired : int
        The number of `removed` rows that stay in the lesson because they have answers.
    columns : bool
        Whether unused columns were added or removed.
    """

    added: int = 0
    removed: int = 0
    edited: int = 0
    moved: int = 0
    retired: int = 0
    columns: bool = False

    def __bool__(self) -> bool:
        return any(astuple(self))

    def __str__(self) -> str:
        counts = {
            "added": self.added,
            "removed": self.removed,
            "edited": self.edited,
            "moved": self.moved,
        }
        parts = [f"{format_count(count, 'row')} {verb}" for verb, count in counts.items() if count]
        if self.columns:
            parts.append("the columns changed")
        summary = ", ".join(parts) or "no row changed"
        if self.retired:
            summary += f"; {self.retired:,} of those removed stay in the lesson for their answers"
        return summary


def update_dataset(
    old: Dataset, table: Table, answered_rows: Collection[int], is_forced: bool = False
) -> tuple[Dataset, np.ndarray, RowChanges]:
    """Return the dataset for `table`, each old row's new index or −1, and the changes.

    The `answered_rows` that are not in `table` are appended as retired rows. The result is `old`
    itself if nothing changed, unless `is_forced`: equal rows may be spelled differently.
    """
    table = old.recipe.align_columns(table)
    if len(table) < 2:
        raise InputError(f"a lesson needs at least 2 rows, but got {len(table)}")
    shared_columns = get_shared_columns(old.table, table)
    new_indices, edited_count = match_rows(old.table, table, old.recipe.roles)
    retired_rows = sorted(row for row in answered_rows if new_indices[row] < 0)
    active_count = len(old) - old.retired_count
    kept_indices = new_indices[:active_count][new_indices[:active_count] >= 0]
    changes = RowChanges(
        added=len(table) - len(kept_indices),
        removed=active_count - len(kept_indices),
        edited=edited_count,
        moved=int(np.count_nonzero(kept_indices != np.sort(kept_indices))),
        retired=sum(row < active_count for row in retired_rows),
        columns=not len(shared_columns) == len(table.names) == len(old.table.names),
    )
    new_indices[retired_rows] = len(table) + np.arange(len(retired_rows))
    has_deletions = bool((new_indices < 0).any())
    if not (changes or has_deletions or is_forced):
        return old, new_indices, changes

    recipe = old.recipe
    # A vocabulary would otherwise keep the values of the rows that are gone.
    has_vocabulary = any(recipe.roles[name] in ("category", "text") for name in recipe.spans)
    if changes.added + edited_count > REFIT_SHARE * len(table) or (
        has_deletions and has_vocabulary
    ):
        recipe = recipe.refit(table)
    features = recipe.transform(table)
    if retired_rows:
        retired = old.table.select_columns(shared_columns).take_rows(retired_rows)
        features = np.vstack([features, recipe.transform(retired)])
        table = Table.concat_rows([table, retired])
    new = replace(
        old, table=table, recipe=recipe, features=features, retired_count=len(retired_rows)
    )
    return new, new_indices, changes
