"""Comparisons for rows of bits and for sparse rows."""

import faiss
import numpy as np
from FPSim2.FPSim2lib import GenericSearch
from FPSim2.io.chem import METRICS
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sparse_dot_topn import sp_matmul_topn

import nearkin as nk
from benchmarks.common import datasets
from benchmarks.common.comparison import Comparison
from benchmarks.common.timing import measure_best_time
from benchmarks.search.vectors import split_queries

K = 10
SINGLE_QUERY_COUNT = 200

# The usual threshold for similar molecules is a Tanimoto coefficient of 0.7. It is lowered slightly
# so that FPSim2's float32 puts no pair on the wrong side of it.
MIN_SIMILARITY = 0.6999


def build_timed_index(items, metric):
    seconds, index = measure_best_time(lambda: nk.Index(items, metric, threads=1), repeats=2)
    return index, {"nearkin": seconds}


def compare_hamming(name, bits):
    items, queries = split_queries(bits)
    index, build_seconds = build_timed_index(items, "hamming")
    flat_index, packed = faiss.IndexBinaryFlat(bits.shape[1]), np.packbits(queries, axis=1)
    flat_index.add(np.packbits(items, axis=1))
    yield Comparison(
        f"{name}, Hamming, {K} nearest",
        lambda: index.nearest(queries, K),
        {"faiss binary flat": lambda: flat_index.search(packed, K)[0]},
        lambda ours, theirs: np.array_equal(ours.distances, theirs),
        build_seconds,
    )
    rows = np.arange(SINGLE_QUERY_COUNT)
    single_queries, packed_queries = list(queries[rows, None]), list(packed[rows, None])
    yield Comparison(
        f"{name}, Hamming, {K} nearest, one query",
        lambda: [index.nearest(query, K).distances for query in single_queries],
        {"faiss binary flat": lambda: [flat_index.search(q, K)[0] for q in packed_queries]},
        np.array_equal,
        call_count=len(single_queries),
    )


def convert_to_fpsim(bits):
    """Return FPSim2's own layout: an id, the bits in 64-bit words, and their count."""
    words = np.packbits(np.pad(bits, ((0, 0), (0, -bits.shape[1] % 64))), axis=1).view(np.uint64)
    return np.column_stack([np.arange(len(bits), dtype="u8"), words, bits.sum(axis=1, dtype="u8")])


def compare_jaccard(name, bits):
    """FPSim2's compiled search is called directly, so its parsing of queries is not timed."""
    items, queries = split_queries(bits)
    index, build_seconds = build_timed_index(items, "jaccard")
    peer_items = convert_to_fpsim(items[np.argsort(items.sum(axis=1))])
    peer_queries = convert_to_fpsim(queries)

    def search_peer(threshold, k):
        sizes, tanimoto = peer_items[:, -1].astype(float), METRICS["tanimoto"]
        starts = np.searchsorted(sizes, peer_queries[:, -1] * threshold)
        stops = np.searchsorted(sizes * threshold, peer_queries[:, -1], "right")
        return [
            GenericSearch(query, peer_items, threshold, k, tanimoto, start, stop)["coeff"]
            for query, start, stop in zip(peer_queries, starts, stops, strict=True)
        ]

    def have_same_distances(ours, theirs):
        ours, theirs = ours.distances.ravel(), 1 - np.concatenate(theirs)
        return len(ours) == len(theirs) and np.allclose(ours, theirs, atol=1e-6)

    yield Comparison(
        f"{name}, Jaccard, {K} nearest",
        lambda: index.nearest(queries, K),
        {"FPSim2": lambda: search_peer(0.0, K)},
        have_same_distances,
        build_seconds,
    )
    yield Comparison(
        f"{name}, Jaccard, radius 0.3",
        lambda: index.within(queries, 1 - MIN_SIMILARITY),
        {"FPSim2": lambda: search_peer(MIN_SIMILARITY, 0)},
        have_same_distances,
    )


def compare_cosine(name, rows, max_query_count=20_000):
    """The peer gets float32 unit rows and their transpose, both made outside the timing."""
    rows = sparse.csr_matrix(rows)
    rows = rows[abs(rows).sum(axis=1).A1 > 0]
    index, build_seconds = build_timed_index(rows, "cosine")
    unit_rows = normalize(rows).astype(np.float32)
    unit_rows.eliminate_zeros()
    transposed, step = unit_rows.T.tocsr(), -(-rows.shape[0] // max_query_count)
    queries, unit_queries = rows[::step], unit_rows[::step]

    def have_same_distances(ours, theirs):
        """The peer omits the neighbours that share no column."""
        similarities = np.zeros(ours.distances.shape)
        similarities[np.arange(K) < np.diff(theirs.indptr)[:, None]] = theirs.data
        return np.allclose(ours.distances, 1 - similarities, atol=1e-4)

    return Comparison(
        f"{name}, sparse cosine, {K} nearest of {queries.shape[0]:,} of its {rows.shape[0]:,} rows",
        lambda: index.nearest(queries, K),
        {"sparse_dot_topn": lambda: sp_matmul_topn(unit_queries, transposed, K, sort=True)},
        have_same_distances,
        build_seconds,
    )


def compute_trigram_tfidf(texts):
    return TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).fit_transform(texts)


def compare_fingerprints(data_directory):
    bits = np.unpackbits(np.load(data_directory / "hiv_morgan2048.npz")["X"], axis=1).astype(bool)
    yield from compare_hamming("Morgan fingerprints", bits)
    yield from compare_jaccard("Morgan fingerprints", bits)


def compare_sparse_rows(data_directory):
    yield compare_cosine("MovieTweetings", datasets.load_movie_ratings(data_directory))
    texts = datasets.load_column(data_directory / "banking77.csv", "text")
    yield compare_cosine("Banking77, word TF-IDF", TfidfVectorizer().fit_transform(texts), 5000)
    names = datasets.load_column(data_directory / "world_cities.csv", "name")
    yield compare_cosine("City names, trigram TF-IDF", compute_trigram_tfidf(names))
    smiles = datasets.load_column(data_directory / "hiv_smiles.csv", "smiles")
    yield compare_cosine("SMILES, trigram TF-IDF", compute_trigram_tfidf(smiles), 2000)


def compare_one_hot_rows(_):
    """A column of years dominates the norm of every row."""
    rng, row_count = np.random.default_rng(0), 51_000
    one_hot = [
        sparse.eye_array(n).tocsr()[rng.integers(n, size=row_count)] for n in (5, 50, 500, 2000)
    ]
    rows = sparse.hstack([*one_hot, rng.integers(1950, 2026, (row_count, 1))], "csr", np.float64)
    items, queries = rows[1000:], rows[:1000]
    index, build_seconds = build_timed_index(items, "euclidean")
    peer = NearestNeighbors(n_neighbors=K, algorithm="brute").fit(items)
    yield Comparison(
        f"50,000 sparse one-hot rows with a column of years, Euclidean, {K} nearest",
        lambda: index.nearest(queries, K).distances,
        {"scikit-learn": lambda: peer.kneighbors(queries)[0]},
        np.allclose,
        build_seconds,
    )


def compare_other_bits(data_directory):
    signs = np.load(data_directory / "clinc150_minilm.npy") > 0
    yield from compare_hamming("Sign bits of CLINC150 embeddings", signs)
    pixels = datasets.load_mnist(data_directory).reshape(-1, 784) > 127
    yield from compare_hamming("Binarised MNIST", pixels)
    yield from compare_jaccard("Binarised MNIST", pixels)


def compare_other_sparse_rows(data_directory):
    texts = datasets.load_column(data_directory / "clinc150.csv", "text")
    yield compare_cosine("CLINC150, word TF-IDF", TfidfVectorizer().fit_transform(texts), 5000)
    for name, file_name in (
        ("Paper", "dblp_acm_titles.csv"),
        ("Film", "movietweetings_movies.csv"),
    ):
        titles = datasets.load_column(data_directory / file_name, "title")
        yield compare_cosine(f"{name} titles, trigram TF-IDF", compute_trigram_tfidf(titles))
    ratings = datasets.load_movie_ratings(data_directory).T
    yield compare_cosine("MovieTweetings by user", ratings)


CASES = {
    "fingerprints": compare_fingerprints,
    "sparse": compare_sparse_rows,
    "one-hot": compare_one_hot_rows,
}
UNTUNED = {"other-bits": compare_other_bits, "other-sparse": compare_other_sparse_rows}
