"""`Index`: raw items, tables and files on top of the search engine."""

from nearkin.index.index import Index
from nearkin.index.results import Nearest, Pairs, Stats, Within

__all__ = ["Index", "Nearest", "Pairs", "Stats", "Within"]
