"""Comparisons for dense vectors of more than 16 columns."""

from functools import partial

import faiss
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.datasets import load_sample_image
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors

import nearkin as nk
from benchmarks.common import datasets
from benchmarks.common.comparison import Comparison
from benchmarks.common.timing import measure_best_time

K = 10
QUERY_COUNT = 1000
SINGLE_QUERY_COUNT = 200


def split_queries(rows, query_count=QUERY_COUNT):
    """Shuffle `rows`, and return the items and the held-out queries."""
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    return rows[query_count:], rows[:query_count]


def generate_random(distribution, *shape):
    return getattr(np.random.default_rng(1), distribution)(size=shape)


def build_index(items, metric="euclidean", **parameters):
    """Return a single-threaded index, and its build time once the kernels are loaded."""
    build = partial(nk.Index, metric=metric, threads=1, **parameters)
    build(items[:500])
    seconds, index = measure_best_time(partial(build, items), repeats=1)
    return index, {"nearkin": seconds}


def fill_faiss_index(index, rows):
    index.train(rows)
    index.add(rows)
    return index


def have_same_distances(ours, theirs):
    return np.allclose(ours.distances, theirs, rtol=1e-4)


def compare_euclidean(name, items, queries, *, is_cosine=False, with_range_and_single=False):
    items, queries = items.astype(np.float32), queries.astype(np.float32)
    width = items.shape[1]
    level_count = next(count for count in (28, 12, 8, 1) if width % count == 0)
    # For cosine the peers get unit vectors, made outside the timing.
    peer_items, peer_queries = (
        rows / np.linalg.norm(rows, axis=1, keepdims=True) if is_cosine else rows
        for rows in (items, queries)
    )
    index, builds = build_index(items, "cosine" if is_cosine else "euclidean")
    panorama = faiss.index_factory(width, f"PCA{width},FlatL2Panorama{level_count}")
    builds["Panorama"], _ = measure_best_time(lambda: fill_faiss_index(panorama, peer_items), 1)
    flat = fill_faiss_index(faiss.IndexFlatL2(width), peer_items)
    faiss_indexes = {"Panorama": panorama, "faiss flat": flat}
    scikit = NearestNeighbors(algorithm="brute").fit(peer_items)
    # The peers form |x|² + |y|² − 2x·y in float32, which errs by a fraction of |x|².
    tolerance = 1e-5 * float((peer_items**2).sum(axis=1).max())

    def have_same_squares(distances, squares):
        return np.allclose(2 * distances if is_cosine else distances**2, squares, atol=tolerance)

    searches = {n: lambda q, f=f: f.search(q, K)[0] for n, f in faiss_indexes.items()}
    searches["scikit-learn"] = lambda q: scikit.kneighbors(q, K)[0] ** 2
    yield Comparison(
        f"{name}, {'cosine' if is_cosine else 'Euclidean'}, {K} nearest",
        lambda: index.nearest(queries, K).distances,
        {n: partial(search, peer_queries) for n, search in searches.items()},
        have_same_squares,
        builds,
    )
    if not with_range_and_single:
        return
    radius = float(np.sort(index.nearest(queries, 1000).distances, None)[K * len(queries)])
    range_searches = {
        n: lambda f=f: np.diff(f.range_search(queries, radius**2)[0].astype(int))
        for n, f in faiss_indexes.items()
    }
    range_searches["scikit-learn"] = lambda: list(
        map(len, scikit.radius_neighbors(queries, radius)[1])
    )
    min_counts, max_counts = (
        np.bincount(index.within(queries, max(square, 0) ** 0.5).query, minlength=len(queries))
        for square in (radius**2 - tolerance, radius**2 + tolerance)
    )

    def have_same_counts(ours, peer_counts):
        both = np.array([np.bincount(ours.query, minlength=len(queries)), peer_counts])
        return ((min_counts <= both) & (both <= max_counts)).all()

    yield Comparison(
        f"{name}, Euclidean, a range with {K} hits on average",
        lambda: index.within(queries, radius),
        range_searches,
        have_same_counts,
    )
    singles = list(queries[:SINGLE_QUERY_COUNT, None])
    yield Comparison(
        f"{name}, Euclidean, one query",
        lambda: np.concatenate([index.nearest(query, K).distances for query in singles]),
        {n: lambda s=s: np.concatenate(list(map(s, singles))) for n, s in searches.items()},
        have_same_squares,
        call_count=len(singles),
    )


def compare_manhattan(name, items, queries):
    items, queries = items.astype(np.float32), queries.astype(np.float32)
    index, builds = build_index(items, "manhattan")
    flat = fill_faiss_index(faiss.IndexFlat(items.shape[1], faiss.METRIC_L1), items)
    yield Comparison(
        f"{name}, Manhattan, {K} nearest",
        lambda: index.nearest(queries, K),
        {"faiss flat": lambda: flat.search(queries, K)[0]},
        have_same_distances,
        builds,
    )


def compare_minkowski(name, items, queries):
    index, builds = build_index(items, "minkowski", p=3)
    peer_items, peer_queries = items.astype(np.float32), queries.astype(np.float32)
    flat = fill_faiss_index(faiss.IndexFlat(items.shape[1], faiss.METRIC_Lp), peer_items)
    flat.metric_arg = 3
    yield Comparison(
        f"{name}, Minkowski with p = 3, {len(queries)} queries, {K} nearest",
        lambda: index.nearest(queries, K),
        {
            "faiss flat": lambda: np.cbrt(flat.search(peer_queries, K)[0]),
            "SciPy": lambda: np.sort(cdist(queries, items, "minkowski", p=3))[:, :K],
        },
        have_same_distances,
        builds,
    )


def compare_inner_product(name, rows):
    lengths = np.random.default_rng(2).uniform(0.5, 2, (len(rows), 1))
    items, queries = split_queries((rows * lengths).astype(np.float32))
    index, builds = build_index(items, "inner_product")
    flat = fill_faiss_index(faiss.IndexFlatIP(items.shape[1]), items)
    yield Comparison(
        f"{name} scaled by random lengths, inner product, {K} largest",
        lambda: index.nearest(queries, K),
        {"faiss flat": lambda: -flat.search(queries, K)[0]},
        have_same_distances,
        builds,
    )


def compare_self_neighbors(name, rows):
    rows = rows.astype(np.float32)
    yield Comparison(
        f"{name}, build and each of {len(rows):,} items' {K} nearest",
        lambda: nk.Index(rows, threads=1).nearest(k=K),
        {"scikit-learn": lambda: NearestNeighbors(algorithm="brute").fit(rows).kneighbors(None, K)},
        lambda ours, theirs: np.allclose(ours.distances**2, theirs[0] ** 2, atol=1e-5),
    )


def load_fashion_split():
    return datasets.load_fashion_mnist(), datasets.load_fashion_mnist("t10k")[:QUERY_COUNT]


def load_minilm(data_directory):
    paths = [data_directory / f"{name}_minilm.npy" for name in ("banking77", "clinc150")]
    return np.concatenate([np.load(path) for path in paths])


def load_photograph(name):
    return load_sample_image(f"{name}.jpg") / 255


def load_latent_topics(data_directory):
    texts = datasets.load_column(data_directory / "clinc150.csv", "text")
    weights = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4)).fit_transform(texts)
    return TruncatedSVD(256, n_iter=2, random_state=0).fit_transform(weights)


def compare_embeddings(name, rows):
    for is_cosine in (False, True):
        yield from compare_euclidean(name, *split_queries(rows), is_cosine=is_cosine)


def compare_images(name, rows):
    items, queries = split_queries(rows.reshape(len(rows), -1))
    yield from compare_euclidean(name, items, queries, with_range_and_single=True)
    yield from compare_manhattan(name, items, queries)


def compare_topics(data_directory):
    name, rows = "CLINC150, 256 latent topics", load_latent_topics(data_directory)
    yield from compare_embeddings(name, rows)
    yield from compare_inner_product(name, rows)


CASES = {
    "fashion": lambda _: compare_euclidean(
        "Fashion-MNIST", *load_fashion_split(), with_range_and_single=True
    ),
    "manhattan": lambda _: compare_manhattan("Fashion-MNIST", *load_fashion_split()),
    "minilm": lambda data: compare_embeddings("MiniLM embeddings", load_minilm(data)),
    "inner-product": lambda data: compare_inner_product("MiniLM embeddings", load_minilm(data)),
    "self-neighbors": lambda data: compare_self_neighbors("MiniLM embeddings", load_minilm(data)),
    "noise": lambda _: compare_euclidean(
        "Gaussian noise, 50,000 × 128", *split_queries(generate_random("normal", 51_000, 128))
    ),
}

UNTUNED = {
    "mnist": lambda data: compare_images("MNIST, 9,000 images", datasets.load_mnist(data)),
    "minkowski": lambda data: compare_minkowski(
        "MNIST, 9,980 images", *split_queries(datasets.load_mnist(data), 20)
    ),
    "patches": lambda _: compare_images(
        "patches of a photograph, 60,000 × 588",
        extract_patches_2d(load_photograph("china"), (14, 14), max_patches=61_000, random_state=0),
    ),
    "topics": compare_topics,
    "wide-noise": lambda _: compare_euclidean(
        "uniform noise, 30,000 × 512", *split_queries(generate_random("uniform", 31_000, 512))
    ),
}
