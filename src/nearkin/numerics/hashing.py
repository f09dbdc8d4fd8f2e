"""Hash the rows of an array to 64 bits. Stored lessons depend on these exact values."""

import numpy as np

# Words hashed at a time, so that temporaries stay in cache.
CHUNK_WORDS = 2**15


def mix_bits(words: np.ndarray) -> np.ndarray:
    """Apply SplitMix64's finaliser to uint64 `words` in place, and return them."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return words


def hash_rows(rows: np.ndarray, seed: int = 0, *, by_value: bool = False) -> np.ndarray:
    """Return a uint64 for each row of a 2-D array; equal rows have equal hashes.

    By default the bytes of C-contiguous rows are hashed. With `by_value`, their float64 values are,
    so that the dtype and the sign of zero make no difference.
    """
    row_bytes = rows.shape[1] * (8 if by_value else rows.itemsize)
    word_size = next(size for size in (8, 4, 2, 1) if row_bytes % size == 0)
    word_count = row_bytes // word_size
    salts = np.random.default_rng(seed).integers(2**64, size=word_count, dtype=np.uint64)
    hashes = np.empty(len(rows), np.uint64)
    step = max(CHUNK_WORDS // word_count, 1)
    for start in range(0, len(rows), step):
        chunk = rows[start : start + step]
        if by_value:
            chunk = np.add(chunk, 0.0, dtype=np.float64, order="C")  # −0.0 + 0.0 is 0.0.
        words = mix_bits(chunk.view(f"u{word_size}") + salts)
        hashes[start : start + step] = np.einsum("ij->i", words)  # Faster than `sum` on short rows.
    return hashes
