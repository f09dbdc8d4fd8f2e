"""How much each column contributes to a taught distance."""

from collections.abc import Mapping

import numpy as np

from nearkin.features.embedding import Embedding

# Random pairs of rows per column. The sampling error of a share is about 5% of its value.
PAIR_COUNT = 512
# Each column costs `PAIR_COUNT` embeddings. With more columns, only the linear part is measured.
MAX_PERMUTED_COLUMNS = 48


def compute_column_shares[K](
    features: np.ndarray, embedding: Embedding, spans: Mapping[K, slice]
) -> dict[K, float]:
    """Return each column's share of the squared distance, by permutation importance.

    A column's contribution is E|embed(a) − embed(a′)|² over random rows a and b, where a′ is a
    with that column taken from b. The shares sum to 1, or are all 0 if no column has any effect.

    Parameters
    ----------
    features : ndarray of shape (rows, features)
    embedding : Embedding
    spans : mapping
        The features of each column.
    """
    rows, other_rows = features[
        np.random.default_rng(0).integers(len(features), size=(2, PAIR_COUNT))
    ]
    embedded = embedding(rows, exact=False)

    def compute_displacements(span: slice) -> np.ndarray:
        if len(spans) > MAX_PERMUTED_COLUMNS:
            return (
                np.subtract(other_rows[:, span], rows[:, span], dtype=float)
                @ embedding.matrix[span]
            )
        permuted = rows.copy()
        permuted[:, span] = other_rows[:, span]
        return embedding(permuted, exact=False) - embedded

    contributions = np.array([(compute_displacements(span) ** 2).sum() for span in spans.values()])
    return dict(zip(spans, (contributions / (contributions.sum() or 1)).tolist(), strict=True))
