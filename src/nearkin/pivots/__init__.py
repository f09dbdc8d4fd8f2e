"""Choosing pivots: the items whose distances bound all others most tightly."""

from nearkin.pivots.automatic import select_index_pivots
from nearkin.pivots.selection import METHODS, Pivots, select_pivots

__all__ = ["METHODS", "Pivots", "select_index_pivots", "select_pivots"]
