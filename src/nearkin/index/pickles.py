"""`load_pickle`: load a pickle that release 0.1.0 wrote, whose internal modules have moved."""

import lzma
import pickle
import zlib
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import IO, Any, Self

from joblib.numpy_pickle import NumpyUnpickler
from joblib.numpy_pickle_utils import _validate_fileobject_and_memmap

from nearkin.errors import FileError, FormatError
from nearkin.features.distance import Distance
from nearkin.features.recipe import Recipe
from nearkin.index import legacy_state
from nearkin.index.index import Index
from nearkin.storage.archive import translate_state_errors
from nearkin.storage.paths import PathLike, validate_path
from nearkin.tables.table import Table

# The released modules whose classes are loaded as plain records of their attributes.
_LEGACY_PACKAGES = ("nearkin.search.", "nearkin.spaces.")
_LEGACY_MODULES = {
    f"nearkin.features.{name}"
    for name in (
        *("columns", "distance", "embedding", "encoders", "notation"),
        *("recipe", "sentences", "spelling", "table"),
    )
}

# The released modules whose classes keep their names and attributes, and where those are exported.
_MOVED_MODULES = {"nearkin.search.results": "nearkin.index.results"}
_ESTIMATOR_MODULES = ("nearkin.estimators.neighbors", "nearkin.estimators.learner")

# These two classes kept their modules. A current pickle restores them through `from_state`.
_STATE_LOADERS = {"Distance": Distance.from_state, "Recipe": Recipe.from_state}

# The released named tuples that an index holds.
_LEGACY_TUPLES = ("Rows", "Boxes")


class _TupleRecord(tuple):
    def __new__(cls, *fields: Any) -> Self:
        return super().__new__(cls, fields)


def load_pickle(path: PathLike) -> Any:
    """Load a pickle or joblib file, migrating the nearkin objects that release 0.1.0 wrote in it.

    The objects may be anywhere in the file, such as in a scikit-learn pipeline. Indexes are
    rebuilt from their items, so pickle the result again; `pickle.load` and `joblib.load` then
    read it. Like them, this runs any code that the file names: load only files that you trust.

    Parameters
    ----------
    path : str or path-like
        A file written by `pickle`, `cloudpickle` or `joblib`, compressed or not.

    Returns
    -------
    object
        What was pickled.
    """
    try:
        with (
            validate_path(path).open("rb") as file,
            _validate_fileobject_and_memmap(file, str(path)) as (stream, _),
        ):
            unpickler = _MigratingUnpickler(stream)
            result = unpickler.load()
    except (pickle.UnpicklingError, EOFError, KeyError, lzma.LZMAError, zlib.error) as error:
        raise FormatError(f"{path} is cut off, damaged or not a pickle ({error!r})") from error
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from error
    with translate_state_errors(f"pickle {path}"):
        unpickler.migrate_records()
    return result


class _MigratingUnpickler(NumpyUnpickler):
    """joblib's unpickler, which also reads plain pickles, with records for the released classes."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__("", stream, ensure_native_byte_order=True)
        self._records: list[Any] = []
        self._get_record_type = cache(self._create_record_type)

    def find_class(self, module: str, name: str) -> Any:
        if module in _MOVED_MODULES:
            return getattr(import_module(_MOVED_MODULES[module]), name)
        if module.startswith(_LEGACY_PACKAGES) or module in (*_LEGACY_MODULES, *_ESTIMATOR_MODULES):
            return _TupleRecord if name in _LEGACY_TUPLES else self._get_record_type(name)
        return super().find_class(module, name)

    def _create_record_type(self, name: str) -> type:
        def set_state(record: Any, state: dict[str, Any]) -> None:
            vars(record).update(state)
            if name in _MIGRATIONS:
                self._records.append(record)

        members: dict[str, Any] = {"__setstate__": set_state}
        if name in _STATE_LOADERS:
            members["from_state"] = _STATE_LOADERS[name]
        return type(name, (), members)

    def migrate_records(self) -> None:
        """Turn each record of a public class into the current object, in place.

        That keeps every reference to it valid. It runs after loading, since rebuilding an index
        may call a distance function whose own state comes later in the file.
        """
        objects = [_MIGRATIONS[type(record).__name__](record) for record in self._records]
        for record, current in zip(self._records, objects, strict=True):
            record.__dict__ = vars(current)
            record.__class__ = type(current)


def _migrate_index(record: Any) -> Index:
    index = Index.__new__(Index)
    index.__setstate__(legacy_state.convert_index(record))
    return index


def _migrate_estimator(record: Any) -> Any:
    """Return the estimator, with defaults for the parameters that the release did not have."""
    estimator = getattr(import_module("nearkin.estimators"), type(record).__name__)()
    vars(estimator).update(vars(record))
    return estimator


_MIGRATIONS: dict[str, Callable[[Any], Any]] = {
    "Index": _migrate_index,
    "Distance": lambda record: Distance.from_state(legacy_state.convert_distance(record)),
    "Recipe": lambda record: Recipe.from_state(legacy_state.convert_recipe(record)),
    "Table": lambda record: Table.from_state(legacy_state.convert_table(record)),
    "NeighborsTransformer": _migrate_estimator,
    "PairwiseMetricLearner": _migrate_estimator,
}
