"""One index distributed over the workers of a Dask cluster."""

from importlib.util import find_spec

from nearkin.errors import MissingExtraError

if find_spec("distributed") is None:
    raise MissingExtraError("searching on a cluster needs Dask: install nearkin[dask]")

from nearkin.sharded.index import ShardedIndex

__all__ = ["ShardedIndex"]
