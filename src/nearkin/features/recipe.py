"""The fitted transform from raw rows to feature vectors, reusable on later rows."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate
from numbers import Real
from typing import Any, Self

import numpy as np

from nearkin.errors import InputError, InputTypeError, TooLargeError
from nearkin.features.alignment import align_columns, is_flat_numbers, is_labelled_row
from nearkin.features.encoders.base import Encoder, Features, ModelEncoder, VocabularyEncoder
from nearkin.features.encoders.char_ngram import ReducedNgramEncoder
from nearkin.features.encoders.numeric import NumberEncoder
from nearkin.features.encoders.registry import encoder_from_state, fit_encoder
from nearkin.features.encoders.sparse_ngram import SparseNgramEncoder
from nearkin.features.feature_cache import FeatureCache
from nearkin.features.model_selection import ModelOption, select_models
from nearkin.features.roles import EXCLUDED_ROLES, ROLES, assign_roles
from nearkin.formatting import format_names
from nearkin.storage.archive import State, require_valid, translate_state_errors
from nearkin.tables.frames import get_row_mapping
from nearkin.tables.table import Table, as_table

# Limit on rows × dense features of one table: 16 GB as float64.
MAX_FEATURE_VALUES = 2_000_000_000
# Each text column takes 2^22 of the 2^31 columns that a sparse matrix may have.
MAX_SPARSE_TEXT_COLUMNS = 500
# Weights are limited to [1 / MAX_WEIGHT, MAX_WEIGHT], so that float32 features stay in range.
MAX_WEIGHT = 1e24


@dataclass(frozen=True, eq=False)
class Recipe:
    """The role of each column, and a fitted encoder for each column that is used.

    Attributes
    ----------
    roles : dict
        Each column's role: number, category, date, text, image, vector, id or ignored.
    encoders : dict
        The encoder of each used column, in the order of the features.
    weights : dict
        For each used column, the factor on its share of the squared Euclidean distance.
    notes : list of str
        What `fit` decided or skipped, one line each. Notes are not stored.
    """

    roles: dict[str, str]
    encoders: dict[str, Encoder]
    weights: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _caches: dict[str, FeatureCache] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        weights = {name: self.weights.get(name, 1.0) for name in self.encoders}
        object.__setattr__(self, "weights", weights)

    @classmethod
    def fit(
        cls,
        rows: Any,
        columns: Iterable[str] | None = None,
        ignore: Iterable[str] = (),
        model: ModelOption = None,
        scale: bool = True,
        roles: Mapping[str, str] | None = None,
        *,
        weights: Mapping[str, float] | None = None,
        sparse: bool = False,
    ) -> Self:
        """Infer each column's role, and fit its scale or vocabulary.

        Parameters
        ----------
        rows : table, data frame, dict of columns, list of strings or 2-D array
            A numeric array is used unchanged.
        columns : list of str, optional
            The columns to use, even if they look like ids. By default, all that carry information.
        ignore : list of str
            Columns to exclude.
        model : str or dict, optional
            A pretrained model for text or images: a Hugging Face name, a directory, "auto" (one for
            English prose and for photographs, if installed) or "none". A dict gives one per column.
        scale : bool
            If false, as for a named metric, the columns of numbers are used, unscaled.
        roles : dict, optional
            Roles by column name, which override the inferred ones.
        weights : dict, optional
            How much each column counts: a weight of 2 is like having the column twice, and 0
            excludes it. The default is 1.
        sparse : bool
            If true, text keeps all its n-grams, as search and de-duplication need, and `transform`
            returns a sparse matrix. Otherwise n-grams are reduced to dense features, for teaching.
        """
        table = as_table(rows)
        if not len(table):
            raise InputError("there are no rows")
        weights = validate_weights(weights, table)
        ignore = [*to_name_list(ignore), *(name for name, weight in weights.items() if not weight)]
        selected = None if columns is None else to_name_list(columns)
        roles = assign_roles(table, selected, ignore, roles or {}, scale)
        used = {name: role for name, role in roles.items() if role not in EXCLUDED_ROLES}
        if unused := [name for name, weight in weights.items() if weight and name not in used]:
            raise InputError(
                f"column {unused[0]!r} has a weight, but is not compared, as its role is "
                f"{roles[unused[0]]}; select it, or give it another role"
            )
        if sparse and list(used.values()).count("text") > MAX_SPARSE_TEXT_COLUMNS:
            raise TooLargeError(f"at most {MAX_SPARSE_TEXT_COLUMNS} text columns can be compared")
        choices = select_models(table, used, model)
        encoders: dict[str, Encoder] = {name: c.encoder for name, c in choices.items() if c.encoder}
        fit_column = partial(fit_encoder, scale=scale, sparse=sparse, is_only_column=len(used) == 1)
        encoders = {
            name: encoders.get(name) or fit_column(table, name, used[name]) for name in used
        }
        recipe = cls(roles, encoders, weights)
        notes = [choice.note for choice in choices.values() if choice.note]
        return replace(recipe, notes=notes + recipe.get_parsing_notes(table))

    def refit(self, table: Table) -> Self:
        """Return a recipe with the same roles, weights and models, fitted on `table`."""
        table = self.align_columns(table)
        fit_column = partial(
            fit_encoder, scale=True, sparse=self.is_sparse, is_only_column=len(self.encoders) == 1
        )
        encoders = {
            name: e if isinstance(e, ModelEncoder) else fit_column(table, name, self.roles[name])
            for name, e in self.encoders.items()
        }
        return replace(self, encoders=encoders, notes=self.get_parsing_notes(table))

    @property
    def spans(self) -> dict[str, slice]:
        """The slice of the features that each used column produces."""
        counts = [encoder.feature_count for encoder in self.encoders.values()]
        bounds = zip(self.encoders, counts, accumulate(counts), strict=True)
        return {name: slice(end - count, end) for name, count, end in bounds}

    @cached_property
    def feature_count(self) -> int:
        return sum(encoder.feature_count for encoder in self.encoders.values())

    @cached_property
    def is_sparse(self) -> bool:
        """Whether `transform` returns a sparse matrix."""
        return any(isinstance(encoder, SparseNgramEncoder) for encoder in self.encoders.values())

    @property
    def has_vocabulary(self) -> bool:
        """Whether `retain_features` could remove anything."""
        return any(isinstance(encoder, VocabularyEncoder) for encoder in self.encoders.values())

    @cached_property
    def vocabulary_features(self) -> np.ndarray:
        """The indices of the features for which a category value or n-gram is stored."""
        spans = self.spans
        parts = [
            spans[name].start + encoder.vocabulary_features.astype(np.int64)
            for name, encoder in self.encoders.items()
            if isinstance(encoder, VocabularyEncoder)
        ]
        return np.concatenate([np.empty(0, np.int64), *parts])

    @property
    def contains_training_rows(self) -> bool:
        """Whether fitted texts could be read back from this recipe, as in format version 1."""
        encoders = self.encoders.values()
        return any(
            isinstance(e, ReducedNgramEncoder) and e.contains_training_rows for e in encoders
        )

    def drop_columns(self, names: Iterable[str]) -> Self:
        """Return a recipe that ignores the columns `names`."""
        dropped = to_name_list(names)
        if unknown := [name for name in dropped if name not in self.roles]:
            raise InputError(
                f"there is no column {unknown[0]!r} among {format_names(list(self.roles))}"
            )
        encoders = {name: e for name, e in self.encoders.items() if name not in dropped}
        if not encoders:
            raise InputError("at least one column must stay")
        return replace(
            self, roles=self.roles | dict.fromkeys(dropped, "ignored"), encoders=encoders
        )

    def retain_features(self, is_used: np.ndarray) -> Self:
        """Return a recipe without the category values and n-grams of the unused features."""
        spans = self.spans
        encoders = {
            name: e.retain_features(is_used[spans[name]]) if isinstance(e, VocabularyEncoder) else e
            for name, e in self.encoders.items()
        }
        return replace(self, encoders=encoders)

    def with_cached_features(self, table: Table, features: np.ndarray) -> Self:
        """Return a recipe that runs no model on a text or image of `table` again.

        `features` must be `transform(table)`. Neither is copied, and neither is stored or pickled.
        """
        spans = self.spans
        caches = {
            name: FeatureCache(encoder, table, name, features[:, spans[name]])
            for name, encoder in self.encoders.items()
            if isinstance(encoder, ModelEncoder)
        }
        return replace(self, _caches=caches) if caches else self

    def transform(self, rows: Any) -> Features:
        """Return the features of `rows`, of shape (row count, `feature_count`).

        A row's bits do not depend on the other rows. Columns are matched by name, or by position
        if `rows` has no names.
        """
        table = as_table(self._wrap_single_row(rows))
        blocks: list[Features] = [] if len(table) else [np.empty((0, self.feature_count))]
        if len(table):
            self._check_size(len(table))
            table = self.align_columns(table)
            blocks = [self._encode_column(table, name) for name in self.encoders]
        if self.is_sparse:
            from scipy.sparse import csr_array, hstack

            blocks = [csr_array(block) for block in blocks]
            return blocks[0] if len(blocks) == 1 else hstack(blocks, format="csr")
        return np.ascontiguousarray(blocks[0]) if len(blocks) == 1 else np.hstack(blocks)

    def _check_size(self, row_count: int) -> None:
        encoders = [e for e in self.encoders.values() if not isinstance(e, SparseNgramEncoder)]
        dense_count = sum(encoder.feature_count for encoder in encoders)
        if row_count * dense_count > MAX_FEATURE_VALUES:
            raise TooLargeError(
                f"{row_count:,} rows of {dense_count:,} features each are more than the limit of "
                f"{MAX_FEATURE_VALUES:,} in all; choose fewer columns"
            )

    def _encode_column(self, table: Table, name: str) -> Features:
        def encode_rows(rows: Table) -> Features:
            features, weight = self.encoders[name].encode_column(rows, name), self.weights[name]
            return features if weight == 1 else features * math.sqrt(weight)

        cache = self._caches.get(name)
        return encode_rows(table) if cache is None else cache.get_features(table, encode_rows)

    def _wrap_single_row(self, rows: Any) -> Any:
        """Return a row of a pandas frame, or a flat list of numbers, as a batch of one row."""
        if self.is_single_frame_row(rows):
            return [get_row_mapping(rows)]
        has_several_values = len(self.encoders) > 1 or (
            self.feature_count > 1 and "vector" in self.roles.values()
        )
        return [list(rows)] if has_several_values and is_flat_numbers(rows) else rows

    def is_single_frame_row(self, rows: Any) -> bool:
        """Whether `rows` is one row of a pandas frame, labelled by this recipe's columns."""
        return is_labelled_row(rows, list(self.roles))

    def align_columns(self, table: Table) -> Table:
        """Return `table` with this recipe's column names. Unnamed columns match by position."""
        return align_columns(table, {name: self.roles[name] for name in self.encoders})

    def get_parsing_notes(self, table: Table) -> list[str]:
        """Return a line for each used column of `table` in which stray cells count as missing."""
        table = self.align_columns(table)
        return [
            note
            for name, encoder in self.encoders.items()
            if isinstance(encoder, NumberEncoder) and encoder.missing_policy != "refuse"
            for note in table.get_parsing_notes(name, encoder.notation)
        ]

    def to_state(self) -> State:
        return {
            "roles": [[name, role] for name, role in self.roles.items()],
            "encoders": [
                {"column": name, "weight": self.weights[name], **encoder.to_state()}
                for name, encoder in self.encoders.items()
            ],
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        with translate_state_errors("recipe"):
            roles, entries = dict(state["roles"]), {e["column"]: e for e in state["encoders"]}
            encoders = {name: encoder_from_state(entry) for name, entry in entries.items()}
            # Format version 1 has no weights.
            weights = {name: float(entry.get("weight", 1)) for name, entry in entries.items()}
            require_valid(all(isinstance(n, str) and r in ROLES for n, r in roles.items()), "roles")
            require_valid(encoders and encoders.keys() <= roles.keys(), "columns")
            require_valid(all(0 < weight <= MAX_WEIGHT for weight in weights.values()), "weights")
            return cls(roles, encoders, weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe.from_state, (self.to_state(),)


def to_name_list(names: Iterable[str]) -> list[str]:
    """Return column names as a list; a single string is one name."""
    if not isinstance(names, Iterable):
        raise InputTypeError(f"columns are chosen by a list of their names, not by {names!r}")
    return [names] if isinstance(names, str) else list(names)


def validate_weights(weights: Mapping[str, float] | None, table: Table) -> dict[str, float]:
    if not isinstance(weights, Mapping | None):
        raise InputTypeError(f"weights must be a dict by column name, not {type(weights).__name__}")
    validated: dict[str, float] = {}
    for name, weight in (weights or {}).items():
        if not isinstance(weight, Real) or not (
            weight == 0 or 1 / MAX_WEIGHT <= float(weight) <= MAX_WEIGHT
        ):
            raise InputError(
                f"the weight of column {name!r} must be 0, or a number from {1 / MAX_WEIGHT:g} to "
                f"{MAX_WEIGHT:g}, not {weight!r}"
            )
        validated[table.resolve_name(name)] = float(weight)
    return validated
