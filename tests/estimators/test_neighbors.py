"""`NeighborsTransformer` against scikit-learn's own transformers."""

import pickle
import re

import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import DBSCAN, SpectralClustering
from sklearn.datasets import make_blobs, make_swiss_roll
from sklearn.manifold import TSNE, Isomap
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import (
    KNeighborsClassifier,
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import nearkin as nk
from nearkin.estimators import NeighborsTransformer

X, Y = make_blobs(300, n_features=4, centers=4, random_state=0)
QUERIES = X[:40] + 0.1
WORDS = ["niño", "nino", "nina", "", "ninos", "table", "cable", "cables", "nino"]


def assert_same_graph(actual, reference):
    assert type(actual) is type(reference) and actual.shape == reference.shape
    assert actual.indptr.tolist() == reference.indptr.tolist()
    assert actual.indices.tolist() == reference.indices.tolist()
    np.testing.assert_allclose(actual.data, reference.data, rtol=1e-12)


def list_entries(graph):
    rows = np.arange(graph.shape[0]).repeat(np.diff(graph.indptr))
    return oracle.to_tuples((rows, graph.indices, graph.data))


@pytest.mark.parametrize("parameters", [{}, {"radius": 2.0, "mode": "connectivity"}])
def test_check_estimator_passes(parameters, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Or one check skips itself.
    results = check_estimator(NeighborsTransformer(**parameters))
    assert {result["status"] for result in results} == {"passed"}


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(
    "reference_type, parameters",
    [(KNeighborsTransformer, {"n_neighbors": 7}), (RadiusNeighborsTransformer, {"radius": 1.7})],
)
def test_graph_matches_sklearn(reference_type, parameters, metric, mode):
    actual = NeighborsTransformer(**parameters, metric=metric, mode=mode)
    reference = reference_type(**parameters, metric=metric, mode=mode)
    for graphs in (
        (actual.fit_transform(X), reference.fit_transform(X)),
        (actual.transform(QUERIES), reference.transform(QUERIES)),
    ):
        assert_same_graph(*(g.sorted_indices() if mode == "connectivity" else g for g in graphs))


@pytest.mark.parametrize(
    "parameters",
    [
        {"metric": "minkowski", "p": 2, "algorithm": "auto", "leaf_size": 10},
        {"p": 1},
        {"p": 3},
        {"p": np.inf},
        {"p": 3, "metric_params": {"w": np.array([1.0, 2, 3, 4])}},
        {"metric": "l1"},
        {"metric": "infinity"},
        {"metric": "sqeuclidean"},
        {"metric": "cosine"},
        {"metric": "canberra"},
        {"metric": "correlation"},
        {"metric": "seuclidean", "metric_params": {"V": X.var(axis=0)}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.linalg.inv(np.cov(X.T))}},
        {"metric": lambda a, b, scale: scale * abs(a - b).max(), "metric_params": {"scale": 3}},
    ],
    ids=lambda parameters: "-".join(str(value)[:12] for value in parameters.values()),
)
def test_sklearn_metric_parameters_give_the_same_graph(parameters):
    items, queries = X[:40], QUERIES[:8]
    reference = KNeighborsTransformer(n_neighbors=4, **parameters).fit(items)
    expected = reference.transform(queries)
    actual = NeighborsTransformer(**reference.get_params()).fit(items).transform(queries)
    radius = float(np.median(expected.data)) * 1.001
    in_radius = NeighborsTransformer(radius=radius, **parameters).fit(items)
    in_radius_expected = RadiusNeighborsTransformer(radius=radius, **parameters).fit(items)
    for graph, expected_graph in (
        (actual, expected),
        (in_radius.transform(queries), in_radius_expected.transform(queries)),
        (in_radius.radius_neighbors_graph(), in_radius_expected.radius_neighbors_graph()),
    ):
        np.testing.assert_allclose(graph.toarray(), expected_graph.toarray(), 1e-9, 1e-12)


def test_squared_distances_of_integers_are_exact():
    rows = np.random.default_rng(0).integers(40, size=(300, 3))
    squares = ((rows[:, None] - rows) ** 2).sum(axis=2)
    for radius in (2, 3, 50, np.nextafter(50, 0)):
        graph = NeighborsTransformer(radius=radius, metric="sqeuclidean").fit_transform(rows)
        assert list_entries(graph) == oracle.find_within(squares, np.arange(300), radius)


@pytest.mark.parametrize("metric", ["inner_product", lambda a, b: a[0] - 2 * b[1]])
def test_non_metric_radius_graph_matches_the_oracle(metric):
    rows = X[:30].round()
    distances = oracle.compute_distance_matrix(rows, rows, metric)
    expected = oracle.find_within(distances, np.arange(30), -3)
    transformer = NeighborsTransformer(radius=-3, metric=metric)
    assert list_entries(transformer.fit_transform(rows)) == expected
    others = transformer.radius_neighbors_graph(mode="distance")
    assert list_entries(others) == [hit for hit in expected if hit[0] != hit[1]]


def test_packed_bits_match_unpacked_bits():
    bits = np.random.default_rng(0).random((40, 24)) < 0.4
    packed = NeighborsTransformer(metric="tanimoto", packed=True)
    expected = NeighborsTransformer(metric="jaccard").fit_transform(bits * 3)
    assert_same_graph(packed.fit_transform(np.packbits(bits, axis=1)), expected)


def test_coordinates_that_look_like_radians_are_reported():
    with pytest.warns(UserWarning, match="could be radians"):
        NeighborsTransformer(metric="haversine").fit(np.radians([[48.9, 2.4], [40.7, -74.0]]))


def test_pickle_names_only_public_modules():
    content = pickle.dumps(NeighborsTransformer().fit(X), protocol=0)
    assert set(re.findall(rb"c(nearkin[\w.]*)\n", content)) == {b"nearkin", b"nearkin.estimators"}


@pytest.mark.parametrize("queries", [None, QUERIES, QUERIES[:1]])
def test_query_methods_match_sklearn(queries):
    actual, reference = NeighborsTransformer(radius=1.5).fit(X), NearestNeighbors(radius=1.5).fit(X)
    np.testing.assert_allclose(actual.kneighbors(queries), reference.kneighbors(queries))
    results = (
        actual.radius_neighbors(queries),
        reference.radius_neighbors(queries, sort_results=True),
    )
    for actual_rows, expected in zip(*results, strict=True):
        assert (actual_rows.dtype, actual_rows.shape) == (expected.dtype, expected.shape)
        for a, b in zip(actual_rows, expected, strict=True):
            np.testing.assert_allclose(a, b)
    assert_same_graph(actual.kneighbors_graph(queries, 3), reference.kneighbors_graph(queries, 3))
    assert_same_graph(
        *(e.radius_neighbors_graph(queries, 1, "distance", True) for e in (actual, reference))
    )


def test_dbscan_labels_match_with_duplicate_rows():
    rows = np.vstack([X, X[:50], [[40.0] * 4] * 5])
    actual = make_pipeline(NeighborsTransformer(radius=1.2), DBSCAN(1.2, metric="precomputed"))
    expected = DBSCAN(1.2).fit_predict(rows)
    assert len(set(expected)) > 4 and -1 in expected
    assert actual.fit_predict(rows).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "consumer",
    [
        Isomap(n_neighbors=10, metric="precomputed", eigen_solver="dense"),
        TSNE(metric="precomputed", init="random", perplexity=3, max_iter=250, random_state=0),
        SpectralClustering(3, affinity="precomputed_nearest_neighbors", random_state=0),
    ],
    ids=lambda consumer: type(consumer).__name__,
)
def test_consumers_give_the_same_output_on_either_graph(consumer):
    rows = make_swiss_roll(200, random_state=0)[0]
    run = getattr(consumer, "fit_transform", None) or consumer.fit_predict
    actual = run(NeighborsTransformer(11).fit_transform(rows))
    reference = run(KNeighborsTransformer(n_neighbors=11).fit_transform(rows))
    np.testing.assert_allclose(actual, reference, atol=1e-8)


def test_string_classifier_works_in_grid_search():
    words = [stem + end for stem in ("carpet", "window") for end in "abcdefgh"]
    steps = (
        NeighborsTransformer(metric="levenshtein"),
        KNeighborsClassifier(3, metric="precomputed"),
    )
    search = GridSearchCV(
        make_pipeline(*steps), {"neighborstransformer__n_neighbors": [3, 5]}, cv=2
    ).fit(words, [0] * 8 + [1] * 8)
    assert search.predict(["widow", "carpets"]).tolist() == [1, 0]


@pytest.mark.parametrize(
    "items, metric",
    [
        (WORDS, "levenshtein"),
        (pd.Series(WORDS), "levenshtein"),
        ([set(word) for word in WORDS], "jaccard"),
        ([{"at": len(word)} for word in WORDS], lambda a, b: abs(a["at"] - b["at"])),
        (sparse.csr_matrix(X[:30].round().clip(0)), "manhattan"),
    ],
)
def test_non_matrix_items_match_the_oracle(items, metric):
    distances = oracle.compute_distance_matrix(items, items, metric)
    expected = oracle.find_within(distances, np.arange(len(distances)), 1)
    transformer = NeighborsTransformer(radius=1, metric=metric)
    assert list_entries(transformer.fit_transform(items)) == expected
    assert list_entries(transformer.transform(items)) == expected


def test_taught_distance_accepts_raw_rows():
    frame = pd.DataFrame({"size": X[:60, 0], "kind": np.array(list("abcd"))[Y[:60]]})
    distance = nk.Lesson(frame, clusters=2).distance()
    graph = NeighborsTransformer(3, metric=distance).fit_transform(frame)
    assert (
        graph.indices.tolist() == nk.Index(frame, distance).nearest(frame, 4).ids.ravel().tolist()
    )


def test_coordinate_columns_are_found_by_name():
    cities = pd.DataFrame({"lon": [2.35, -0.13], "lat": [48.86, 51.51]})
    graph = NeighborsTransformer(1, metric="haversine").fit_transform(cities)
    assert graph[0, 1] == pytest.approx(oracle.compute_haversine([48.86, 2.35], [51.51, -0.13]))


def test_n_neighbors_and_radius_both_apply():
    graph = NeighborsTransformer(1, radius=2).fit_transform([[0], [1], [2], [9]])
    assert list_entries(graph) == [
        *[(0, 0, 0), (0, 1, 1), (1, 1, 0), (1, 0, 1)],
        *[(2, 2, 0), (2, 1, 1), (3, 3, 0)],
    ]


def test_refit_on_strings_clears_feature_attributes():
    transformer = NeighborsTransformer(1).fit(X).set_params(metric="levenshtein").fit(WORDS)
    assert not hasattr(transformer, "n_features_in_")


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: NeighborsTransformer().fit([[0], [np.nan]]), "row 1"),
        (lambda: NeighborsTransformer(3).fit_transform(X[:3]), "4 neighbours.*n_samples = 3"),
        (lambda: NeighborsTransformer().fit(np.ma.masked_equal([[0], [-9]], -9)), "row 1"),
        (lambda: NeighborsTransformer(algorithm="fast").fit(X), "algorithm must be"),
        (lambda: NeighborsTransformer(metric="seuclidean").fit(X), "needs metric_params"),
        (lambda: NeighborsTransformer(metric="l1", metric_params={"w": 1}).fit(X), "not take"),
        (lambda: NeighborsTransformer(0).fit(X), "n_neighbors must be at least 1"),
        (lambda: NeighborsTransformer(radius=-1).fit(X), "radius must be zero or more"),
        (lambda: NeighborsTransformer(mode="weights").fit(X), "mode must be"),
        (lambda: NeighborsTransformer(n_jobs=0).fit(X), "n_jobs"),
        (lambda: NeighborsTransformer().fit(X).radius_neighbors(X), "no radius"),
        (lambda: NeighborsTransformer().fit(X).transform(X[:, :2]), "expecting 4 features"),
        (lambda: NeighborsTransformer().fit(WORDS), "levenshtein"),
    ],
)
def test_invalid_input_error_names_the_cause(call, message):
    with pytest.raises(nk.NearkinError, match=message):
        call()
