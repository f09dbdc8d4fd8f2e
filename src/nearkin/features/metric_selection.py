"""Choose the metric that suits a table's columns, and fit its preprocessing.

`Index` and the command both come through here, so the same columns give the same distance.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

import numpy as np

from nearkin.errors import InputError, InputTypeError, MetricError
from nearkin.features.coordinates import find_coordinate_columns, select_coordinate_columns
from nearkin.features.distance import Distance
from nearkin.features.identifiers import is_code_column, is_id_column
from nearkin.features.model_selection import ModelOption
from nearkin.features.preprocessing import Preprocessor, is_string_list
from nearkin.features.recipe import Recipe, validate_weights
from nearkin.features.roles import EXCLUDED_ROLES, assign_roles
from nearkin.features.text_items import ITEM_FORMATS, TextItems
from nearkin.formatting import format_names
from nearkin.spaces import METRICS, DistanceFunction
from nearkin.tables.frames import unwrap_array
from nearkin.tables.table import Table, as_table, is_tabular

# Texts are names, which a few edits tell apart, if three quarters have at most this many words and
# half at most this many characters. Longer texts also differ by word order and omissions, which
# n-grams tolerate.
MAX_NAME_WORDS, MAX_NAME_CHARACTERS = 5, 50

# For each metric that takes weights, the power in which a coordinate enters its sum. A weight then
# multiplies the column's term; under chebyshev, its difference.
_COORDINATE_POWERS = {
    "euclidean": 2,
    "cosine": 2,
    "inner_product": 2,
    "manhattan": 1,
    "chebyshev": 1,
}


def fit_preprocessor(
    items: Any,
    metric: str | DistanceFunction | Distance | Preprocessor,
    recipe: Recipe | None = None,
    *,
    weights: Mapping[str, float] | None = None,
    model: ModelOption = None,
    p: float | None = None,
) -> Preprocessor:
    """Return the preprocessor of `Index(items, metric, ...)`, whose parameters these are."""
    if not isinstance(recipe, Recipe | None):
        raise InputTypeError(f"recipe must be a Recipe, not {type(recipe).__name__}")
    has_column_options = weights is not None or model is not None
    if recipe is not None or not isinstance(metric, str):
        if has_column_options:
            raise InputError("weights and model need a metric's name, and no recipe")
        if isinstance(metric, Preprocessor):
            return metric
        if isinstance(metric, Distance):
            return Preprocessor("euclidean", distance=metric)
        if recipe is not None and isinstance(metric, str) and metric == "features":
            return Preprocessor("euclidean", distance=Distance(recipe))
        return Preprocessor(metric, recipe=recipe)
    if not (has_column_options or metric in ("auto", "features") or is_tabular(items)):
        is_text = metric == "cosine" and is_string_list(unwrap_array(items))
        if not is_text:
            return Preprocessor(metric)
    # A named metric uses every number of a frame, as it would of the frame's array.
    selection = ColumnSelection(as_table(items), model=model, weights=weights)
    return selection.fit_preprocessor(metric, p=p, exclude_ids=metric == "auto")


@dataclass(frozen=True)
class ColumnSelection:
    """A table, with the caller's choices about its columns. See `Recipe.fit` for each.

    With no `model`, teaching uses "auto"; search uses it for images, and n-grams for text.
    """

    table: Table
    columns: list[str] | None = None
    ignore: list[str] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)
    model: ModelOption = None
    weights: Mapping[str, float] | None = None

    def fit_recipe(self) -> Recipe:
        """Fit the dense features that a lesson uses."""
        return self._fit_recipe(self.model or "auto", scale=True, sparse=False)

    def fit_preprocessor(
        self, metric: str | None = None, *, p: float | None = None, exclude_ids: bool = True
    ) -> Preprocessor:
        """Fit the preprocessing of a search.

        Parameters
        ----------
        metric : str, optional
            A metric's name, "features", or "auto" (the default) to infer it from the columns.
        p : float, optional
            The order of "minkowski", which determines how weights apply.
        exclude_ids : bool
            Whether a named metric leaves out numeric ids, and the numbers beside a vector column.
        """
        if metric not in (None, "auto", "features", *METRICS):
            raise MetricError(
                f"unknown metric {metric!r}; choose from auto, features, {', '.join(METRICS)}"
            )
        if metric is None or metric == "auto":
            metric = self._infer_metric()
        if metric == "features":
            return Preprocessor("euclidean", distance=Distance(self._fit_search_recipe()))
        if metric == "cosine" and self._needs_text_features():
            return Preprocessor(metric, recipe=self._fit_search_recipe())
        if self._has_model():
            raise InputError(f"the metric {metric} cannot use a model; use cosine, or leave it out")
        selection = self._rescale_weights(metric, p)
        if metric in ITEM_FORMATS and (text_items := self._find_text_items(metric)):
            return Preprocessor(metric, text_items=text_items)
        if metric == "haversine":
            columns = select_coordinate_columns(self.table, self._candidates, bool(self.columns))
            selection = replace(selection, columns=columns)
        elif exclude_ids and self.columns is None:
            selection = replace(selection, roles=self._find_numeric_ids() | self.roles)
        elif self.columns is None:
            selection = replace(selection, roles=self._find_numbers_beside_vectors() | self.roles)
        return Preprocessor(metric, recipe=selection._fit_recipe(None, scale=False, sparse=False))

    @property
    def _candidates(self) -> list[str]:
        """The columns that the caller has not excluded."""
        excluded = [*self.ignore, *(n for n, role in self.roles.items() if role in EXCLUDED_ROLES)]
        excluded = list(map(self.table.resolve_name, excluded))
        return [name for name in self.columns or self.table.names if name not in excluded]

    def _has_model(self) -> bool:
        return self.model not in (None, "none")

    def _infer_used_roles(self) -> dict[str, str]:
        roles = assign_roles(self.table, self.columns, self.ignore, self.roles, scale=True)
        return {name: role for name, role in roles.items() if role not in EXCLUDED_ROLES}

    def _fit_recipe(self, model: ModelOption, scale: bool, sparse: bool) -> Recipe:
        choices = self.columns, self.ignore, model, scale, self.roles
        return Recipe.fit(self.table, *choices, weights=self.weights, sparse=sparse)

    def _fit_search_recipe(self) -> Recipe:
        model = self.model
        if model is None and any(column.kind == "images" for column in self.table.columns.values()):
            zero_weights = [name for name, weight in (self.weights or {}).items() if not weight]
            roles = replace(self, ignore=[*self.ignore, *zero_weights])._infer_used_roles()
            model = {name: "auto" for name, role in roles.items() if role == "image"}
        return self._fit_recipe(model, scale=True, sparse=True)

    def _needs_text_features(self) -> bool:
        """Whether cosine compares encoded text or images, and not a table's raw numbers."""
        contents = set(map(self.table.infer_content, self._candidates))
        if self._has_model():
            return True
        if self.columns is None and not contents.isdisjoint({"number", "boolean", "vector"}):
            # Text beside numbers is a label, unless the numbers are only ids.
            numeric = [n for n in self._candidates if self.table.infer_content(n) != "text"]
            if "text" not in contents or not all(map(self._is_numeric_id, numeric)):
                return False
        return not {"text", "image"}.isdisjoint(self._infer_used_roles().values())

    def _infer_metric(self) -> str:
        table, used = self.table, self._infer_used_roles()
        roles = list(used.values())
        if self._has_model() or self.weights:
            return "features"
        if roles == ["text"]:
            (name,) = used
            if table.infer_content(name) == "list":
                return "jaccard"
            sample = table.get_strings(name, slice(None, None, len(table) // 1000 + 1))
            texts = [text for text in sample if text.strip()] or [""]
            word_count = np.quantile([len(text.split()) for text in texts], 0.75)
            is_name = (
                word_count <= MAX_NAME_WORDS and median(map(len, texts)) <= MAX_NAME_CHARACTERS
            )
            return "levenshtein" if is_name else "features"
        if roles == ["number", "number"] and find_coordinate_columns(table.select_columns(used)):
            return "haversine"
        is_matrix = roles == ["vector"] or (not table.named and set(roles) == {"number"})
        return "euclidean" if is_matrix else "features"

    def _rescale_weights(self, metric: str, p: float | None) -> ColumnSelection:
        """Convert weights to those of a recipe, which multiplies a coordinate by √weight."""
        if not self.weights:
            return self
        power = (p or 2) if metric == "minkowski" else _COORDINATE_POWERS.get(metric)
        if power is None:
            raise InputError(
                f"the metric {metric} takes no weights; use features, or leave them out"
            )
        exponent = 2 / power if np.isfinite(power) else 2
        weights = validate_weights(self.weights, self.table)
        return replace(self, weights={name: weight**exponent for name, weight in weights.items()})

    def _is_numeric_id(self, name: str) -> bool:
        is_numeric = self.table.infer_content(name) == "number"
        return is_numeric and is_id_column(self.table, name, "number", for_named_metric=True)

    def _find_numeric_ids(self) -> dict[str, str]:
        """Return the role "id" for numeric ids, unless no other number would be left."""
        contents = {name: self.table.infer_content(name) for name in self._candidates}
        numeric = [
            n for n, content in contents.items() if content in ("number", "boolean", "vector")
        ]
        ids = [name for name in numeric if name not in self.roles and self._is_numeric_id(name)]
        return dict.fromkeys(ids, "id") if len(ids) < len(numeric) else {}

    def _find_numbers_beside_vectors(self) -> dict[str, str]:
        """Return the role "number" for numeric columns that a vector would turn into captions."""
        table = self.table
        contents = {name: table.infer_content(name) for name in self._candidates}
        if "vector" not in contents.values():
            return {}
        numeric = [name for name, content in contents.items() if content in ("number", "boolean")]
        numeric = [name for name in numeric if not is_code_column(table, name)]
        if ids := list(filter(self._is_numeric_id, numeric)):
            raise InputError(
                f"column {ids[0]!r} looks like an id, but a named metric would compare it together "
                "with the vectors; drop it, or use metric='auto' to compare only the vectors"
            )
        return dict.fromkeys(numeric, "number")

    def _find_text_items(self, metric: str) -> TextItems | None:
        """Return how `metric` compares the columns as text; None if it is to compare numbers."""
        table, names = self.table, self._candidates
        if metric == "jaccard" and (lists := [name for name in names if self._has_sets(name)]):
            return TextItems(tuple(names if self.columns else lists), "lists")
        if metric != "levenshtein" and any(map(self._has_bits, names)):
            return None
        scalars = [name for name in names if table.columns[name].kind in ("texts", "values")]
        if scalars == names and (len(names) == 1 or (self.columns and metric == "levenshtein")):
            return TextItems(tuple(names), ITEM_FORMATS[metric])
        roles = self._infer_used_roles()
        texts = [name for name, role in roles.items() if role == "text"]
        if metric != "levenshtein" and (
            {"number", "vector", "image"} & set(roles.values()) or not texts
        ):
            return None
        if len(texts) != 1 and not self.columns:
            raise InputError(
                f"{metric} compares one column of text; choose from {format_names(texts or names)} "
                "with --columns"
            )
        return TextItems(tuple(scalars if self.columns else texts), ITEM_FORMATS[metric])

    def _has_sets(self, name: str) -> bool:
        """Whether cells are lists of elements. Lists of equal length are bits if all are 0 or 1."""
        content = self.table.infer_content(name)
        if content == "vector" and self.table.named and name != "vector":
            return not np.isin(self.table.get_vectors(name), (0, 1)).all()
        return content == "list"

    def _has_bits(self, name: str) -> bool:
        content = self.table.infer_content(name)
        if content == "number" and self.table.columns[name].kind == "values":
            return bool(np.isin(self.table.get_numbers(name), (0, 1)).all())
        return content in ("boolean", "vector")
