"""Convert raw rows to the items of a metric, in the same way for an index and for its queries."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearkin.errors import InputError
from nearkin.features.coordinates import select_coordinate_columns
from nearkin.features.distance import Distance
from nearkin.features.encoders.numeric import NumberEncoder
from nearkin.features.recipe import Recipe
from nearkin.features.text_items import ITEM_FORMATS, TextItems, is_name_list
from nearkin.spaces import DistanceFunction, Space, create_space
from nearkin.storage.archive import State, translate_state_errors
from nearkin.tables.frames import unwrap_array
from nearkin.tables.table import Table, as_table, extract_single_column, is_tabular
from nearkin.tables.text_normalization import strip_invisible


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """A metric, with the conversion from raw rows to the items that it compares.

    `metric_selection` fits one. At most one of `distance`, `recipe` and `text_items` is set. With
    none, rows are items already, unless they come as a table.

    Attributes
    ----------
    metric : str or callable
        The metric between items.
    distance : Distance or None
        A taught, Mahalanobis or feature distance.
    recipe : Recipe or None
        Converts a table's columns to the vectors that a named metric compares.
    text_items : TextItems or None
        Converts a table's columns to strings, sets or bits.
    """

    metric: str | DistanceFunction
    distance: Distance | None = None
    recipe: Recipe | None = None
    text_items: TextItems | None = None

    @property
    def column_recipe(self) -> Recipe | None:
        """The recipe that reads the columns: `recipe`, or that of `distance`."""
        return self.recipe if self.distance is None else self.distance.recipe

    @property
    def columns(self) -> list[str]:
        """The names of the compared columns; empty if the items did not come from a table."""
        if recipe := self.column_recipe:
            return list(recipe.encoders)
        return list(self.text_items.columns) if self.text_items else []

    @property
    def roles(self) -> dict[str, str]:
        """The role of each column that the preprocessor knows."""
        recipe = self.column_recipe
        return recipe.roles if recipe else dict.fromkeys(self.columns, "text")

    @property
    def is_identity(self) -> bool:
        """Whether `transform` returns everything but a table unchanged."""
        return self.distance is None and self.recipe is None and self.text_items is None

    @property
    def compares_strings(self) -> bool:
        """Whether a table's cells are compared as strings or sets, and not as numbers."""
        if self.is_identity:
            return self.metric in ("levenshtein", "jaccard")
        return self.text_items is not None

    def transform(self, rows: Any) -> Any:
        """Return `rows` as items or queries of `metric`."""
        if self.distance is not None:
            return self.distance.prepare_items(rows)
        if not isinstance(self.metric, str):
            return rows
        if not is_tabular(rows) and not (self.recipe and self.recipe.is_single_frame_row(rows)):
            rows = unwrap_array(rows)
            is_weighted = self.recipe is not None and set(self.recipe.weights.values()) != {1}
            if self.is_identity or not (
                is_weighted or isinstance(rows, str) or is_string_list(rows)
            ):
                return rows
        if self.recipe is not None:
            return self.recipe.transform(rows)
        table = as_table(rows)
        if self.text_items is not None:
            return self.text_items.convert_table(table)
        return _convert_unfitted_table(table, self.metric)

    def create_space(self, items: Any, role: str = "item", **parameters: Any) -> Space:
        """Return the space of `items`, which came from `transform`."""
        if self.distance is not None and not parameters:
            return self.distance.create_space(items, role)
        return create_space(items, self.metric, role, **parameters)

    def find_blank_rows(self, table: Table) -> np.ndarray:
        """Return the rows of `table` in which every compared column is blank."""
        rows = np.arange(len(table))
        encoders = self.column_recipe.encoders if self.column_recipe else {}
        for name in self.columns:
            if isinstance(encoder := encoders.get(name), NumberEncoder):
                rows = rows[np.isnan(encoder.read_values(table, name))[rows]]
            else:
                cells = strip_invisible(table.get_strings(name, rows))
                rows = rows[np.array([cell in ("", "[]") for cell in cells], bool)]
            if not len(rows):
                break
        return rows

    @property
    def can_prune_vocabulary(self) -> bool:
        """Whether `prune_vocabulary` applies. A taught distance's vocabulary is part of it."""
        is_taught = self.distance is not None and self.distance.embedding is not None
        return (
            not is_taught and self.column_recipe is not None and self.column_recipe.has_vocabulary
        )

    def prune_vocabulary(self, remaining: Iterable[Space], removed: Space | None = None) -> Self:
        """Return a preprocessor without the category values and n-grams that only `removed` has.

        With no `removed`, all that `remaining` lacks are dropped. The features of the items in
        `remaining` stay the same. In a query or a later item, a dropped value is unseen.
        """
        recipe = self.column_recipe
        assert recipe is not None
        unused = recipe.vocabulary_features
        if removed is not None:
            unused = unused[_mask_used_features(removed, recipe.feature_count)[unused]]
        for space in remaining:
            unused = unused[~_mask_used_features(space, recipe.feature_count)[unused]]
            if not len(unused):
                return self
        is_kept = np.ones(recipe.feature_count, bool)
        is_kept[unused] = False
        recipe = recipe.retain_features(is_kept)
        if self.distance is None:
            return replace(self, recipe=recipe)
        return replace(self, distance=replace(self.distance, recipe=recipe))

    def require_storable(self) -> None:
        """Refuse a distance that would put its lesson's rows in a new file."""
        if self.distance is not None and self.distance.contains_training_rows:
            raise InputError(
                "this distance was stored by nearkin 0.1 and contains its lesson's rows, so it is "
                "not saved with a new index; build the index on lesson.refit_distance(), or with "
                "nearkin index --lesson, which fit it again without them"
            )

    def to_state(self) -> State:
        """Return the manifest keys "distance", "recipe" and "text_items"."""
        return {
            "distance": None if self.distance is None else self.distance.to_state(),
            "recipe": None if self.recipe is None else self.recipe.to_state(),
            "text_items": None if self.text_items is None else self.text_items.to_state(),
        }

    @classmethod
    def from_state(cls, manifest: Mapping[str, Any], metric: str | DistanceFunction) -> Self:
        """Read the keys of `to_state` from an index's manifest, of any format version."""
        with translate_state_errors("preprocessor"):
            text_items = manifest.get("text_items")
            if "text_items" not in manifest and metric in ITEM_FORMATS:
                # Version 1 kept the columns among the notes, where a user may keep anything.
                names = manifest["notes"].get("texts")
                if is_name_list(names):
                    text_items = {"columns": names, "format": ITEM_FORMATS[str(metric)]}
            distance, recipe = manifest["distance"], manifest["recipe"]
            return cls(
                metric,
                None if distance is None else Distance.from_state(distance),
                None if recipe is None else Recipe.from_state(recipe),
                None if text_items is None else TextItems.from_state(text_items),
            )


def is_string_list(rows: Any) -> bool:
    if isinstance(rows, np.ndarray):
        return rows.ndim == 1 and rows.dtype.kind in "OUT" and is_string_list(rows.tolist())
    return isinstance(rows, list | tuple) and bool(rows) and all(isinstance(r, str) for r in rows)


def _mask_used_features(space: Space, feature_count: int) -> np.ndarray:
    """Return whether each feature is nonzero in any item of `space`."""
    stored = space.to_state()
    if "values" in stored and "columns" not in stored:
        return stored["values"].any(axis=0)
    if "packed" in stored:
        used_bits = np.bitwise_or.reduce(stored["packed"], axis=0)
        return np.unpackbits(used_bits, count=feature_count).view(bool)
    is_used = np.zeros(feature_count, bool)
    is_used[stored["columns"]] = True
    return is_used


def _convert_unfitted_table(table: Table, metric: str) -> Any:
    """Convert a table for an index whose own items did not come from one."""
    if metric == "levenshtein":
        return extract_single_column(table)
    contents = set(map(table.infer_content, table.names))
    # An index of sets and an index of bits both have the metric "jaccard".
    if metric == "jaccard" and contents <= {"text", "list"}:
        return TextItems((), "lists" if "list" in contents else "words").convert_table(table)
    columns = select_coordinate_columns(table, table.names) if metric == "haversine" else None
    return Recipe.fit(table, columns, scale=False).transform(table)
