"""The distances from candidate pivots to objects: cached if they fit, else computed on demand."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import product

import numpy as np

from nearkin.errors import InputError
from nearkin.runtime.progress import track_progress
from nearkin.runtime.threads import map_in_threads
from nearkin.spaces import Space

# 1 GiB of float64, or every pair of 11,585 items.
MAX_CACHED_DISTANCES = 2**27

# Sums of larger distances could overflow.
MAX_DISTANCE = 1e250

# The matrix is computed in square tiles. Large tiles suit a matrix product. Small ones keep Ctrl-C
# prompt under an expensive metric, and waste few calls along the diagonal.
TILE_SIZE, EXPENSIVE_TILE_SIZE = 1024, 32


class DistanceMatrix:
    """A matrix with a row for each of `candidates` and a column for each of `objects`.

    The objects are in random order, so any leading columns are a uniform sample.
    """

    def __init__(
        self, space: Space, candidates: np.ndarray, objects: np.ndarray, thread_count: int
    ) -> None:
        self.space = space
        self.candidates = candidates
        self.objects = objects
        # A user's function need not be thread-safe.
        self.thread_count = 1 if space.is_expensive else thread_count

    @property
    def cached_column_count(self) -> int:
        """The number of leading columns in memory. If not all fit, they take half the budget."""
        if len(self.candidates) * len(self.objects) <= MAX_CACHED_DISTANCES:
            return len(self.objects)
        return max(1, MAX_CACHED_DISTANCES // 2 // len(self.candidates))

    @property
    def max_batch_size(self) -> int:
        """The maximum number of whole rows to request at once."""
        return max(1, MAX_CACHED_DISTANCES // 4 // len(self.objects))

    @cached_property
    def cached_columns(self) -> np.ndarray:
        objects = self.objects[: self.cached_column_count]
        with track_progress("Computing distances", len(self.candidates) * len(objects)) as advance:
            return self._compute_block(self.candidates, objects, advance)

    @cached_property
    def max_distance(self) -> float:
        """The largest distance seen. One whole row makes it at least half of the diameter."""
        distance = float(max(self.cached_columns.max(), self.get_row(0).max()))
        if distance > MAX_DISTANCE:
            raise InputError(f"a distance of {distance:g} is too large to sum over all pairs")
        return distance

    @property
    def gain_unit(self) -> float:
        """A unit in which squared gains do not overflow, and whose reciprocal is finite."""
        return max(self.max_distance, 1e-300)

    def split_rows(self, rows: np.ndarray, column_count: int) -> list[np.ndarray]:
        """Split `rows` into parts whose block of `column_count` columns fits the budget."""
        size = max(1, MAX_CACHED_DISTANCES // 4 // column_count)
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def get_rows(
        self, rows: np.ndarray, columns: slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a block of `columns`, and the indices of `rows` in it."""
        objects = self.objects[columns]
        if not columns.start and len(objects) == self.cached_column_count:
            return self.cached_columns, rows
        return self._compute_block(self.candidates[rows], objects), np.arange(len(rows))

    def get_row(self, row: int) -> np.ndarray:
        block, (index,) = self.get_rows(np.array([row]))
        return block[index]

    def _compute_block(
        self,
        candidates: np.ndarray,
        objects: np.ndarray,
        advance: Callable[[int], None] | None = None,
    ) -> np.ndarray:
        block = np.empty((len(candidates), len(objects)))
        for cell_count in self._fill_block(block, candidates, objects):
            if advance:
                advance(cell_count)
        return block

    def _fill_block(
        self, block: np.ndarray, candidates: np.ndarray, objects: np.ndarray
    ) -> Iterator[int]:
        """Fill `block` tile by tile, yielding the number of cells that each tile filled."""
        size = EXPENSIVE_TILE_SIZE if self.space.is_expensive else TILE_SIZE
        is_symmetric = np.array_equal(candidates, objects)

        def fill_tile(corner: tuple[int, int]) -> int:
            rows, columns = (slice(start, start + size) for start in corner)
            tile = self.space.take_rows(candidates[rows]).compute_distance_matrix(
                self.space.take_rows(objects[columns])
            )
            block[rows, columns] = tile
            if not is_symmetric or rows == columns:
                return tile.size
            block[columns, rows] = tile.T
            return 2 * tile.size

        corners = product(range(0, len(candidates), size), range(0, len(objects), size))
        required = ((top, left) for top, left in corners if not is_symmetric or top <= left)
        return map_in_threads(fill_tile, required, self.thread_count if block.size > size**2 else 1)
