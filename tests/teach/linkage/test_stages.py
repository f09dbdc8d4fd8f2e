"""The numerical stages, each against a direct computation."""

from itertools import product

import numpy as np
import pytest
from record_data import generate_people, generate_products, list_pairs
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer

import nearkin as nk
from nearkin.tables.arrow import strings_to_arrow
from nearkin.teach.linkage import blocking
from nearkin.teach.linkage.classifier import PairScorer
from nearkin.teach.linkage.competition import PairGraph
from nearkin.teach.linkage.mixture import estimate_threshold
from nearkin.teach.linkage.model import NO_ANSWERS, NO_PAIRS
from nearkin.teach.linkage.records import decode_pairs
from nearkin.teach.linkage.resolution import resolve_entities
from nearkin.teach.linkage.tokens import TokenType, compute_overlaps, vectorize_texts

NO_LINKS = np.empty((2, 0), int)


@pytest.mark.parametrize(
    ("token_type", "options"),
    [
        (TokenType.TRIGRAM, {"analyzer": "char_wb", "ngram_range": (3, 3)}),
        (TokenType.WORD, {"token_pattern": r"\S+"}),
        (TokenType.CODE, {"token_pattern": r"\S*\d\S*"}),
    ],
)
def test_cosines_equal_scikit_learn(token_type, options):
    texts = [
        "sony dsc w300 camera",
        "sony w300 w300",
        "東京都 港区 3",
        "東京都 北区 3",
        "a 1",
        "émile 1",
    ]
    vectors = TfidfVectorizer(binary=True, **options).fit_transform(texts).toarray()
    left, right = np.indices((6, 6), np.int32).reshape(2, -1)
    cosines, _ = compute_overlaps(vectorize_texts(strings_to_arrow(texts), token_type), left, right)
    np.testing.assert_allclose(cosines, (vectors @ vectors.T).ravel(), atol=1e-6)


def test_propagation_gives_exact_marginals_on_a_tree():
    endpoints = np.array([[0, 0, 1, 1, 2], [3, 4, 4, 5, 5]], np.int32)
    scores = np.array([1.0, 3.0, 2.5, -1.0, 0.5])
    states = np.array(list(product([False, True], repeat=5)))
    matchings = states[[len(set(endpoints[:, s].ravel())) == 2 * s.sum() for s in states]]
    weights = np.exp(matchings @ scores)
    beliefs = PairGraph(endpoints, 6).propagate_beliefs(scores, np.ones(2))
    np.testing.assert_allclose(expit(beliefs.log_odds), weights @ matchings / weights.sum())


def test_linearization_matches_finite_differences_for_disjoint_stars():
    graph = PairGraph(np.array([[0, 0, 0, 1, 1], [2, 3, 4, 5, 6]], np.int32), 7)
    features = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
    parameters, step = np.array([0.5, -1, 2, 0.7, 0.4]), np.array([1, -2, 1, -1, 2]) * 1e-3
    before, after = (
        PairScorer(graph, features, values, NO_ANSWERS, NO_PAIRS)
        for values in (parameters, parameters + step)
    )
    predicted = before.linearize_pairs(np.arange(5)).predict_log_odds(parameters + step)
    np.testing.assert_allclose(predicted, after.log_odds, atol=5e-5)


def test_threshold_separates_a_heavy_null_tail():
    generator = np.random.default_rng(0)
    null, matches = generator.exponential(2.5, 20_000) - 6, generator.normal(25, 4, 300)
    threshold = estimate_threshold(np.append(null, matches))
    assert (null > 0).sum() > 1000
    assert (null > threshold).sum() + (matches < threshold).sum() < 20


def create_bridged_cliques(between):
    """Return two cliques of five, and record 10, which resembles all of both."""
    endpoints = np.array(np.triu_indices(11, 1), np.int32)
    is_across = (endpoints[0] < 5) & (endpoints[1] >= 5) & (endpoints[1] < 10)
    return PairGraph(endpoints, 11), np.where(is_across, between, 0.99)


def test_ambiguous_record_does_not_chain_entities():
    labels = resolve_entities(*create_bridged_cliques(0.01), NO_LINKS, NO_LINKS, None)
    assert sorted(np.unique(labels, return_counts=True)[1]) == [5, 6]


@pytest.mark.parametrize(("between", "sizes"), [(0.2, [11]), (0.0, [4, 7])])
def test_same_answer_merges_only_clusters_that_resemble_each_other(between, sizes):
    graph, probabilities = create_bridged_cliques(between)
    probabilities[(graph.endpoints[1] == 10) & (graph.endpoints[0] >= 5)] = 0
    labels = resolve_entities(graph, probabilities, np.array([[0], [5]]), NO_LINKS, None)
    assert labels[0] == labels[5]
    assert sorted(np.unique(labels, return_counts=True)[1]) == sizes


def test_rare_value_is_stronger_evidence_than_a_common_one():
    rows, _ = generate_people(noise=0)
    rows = [row | {"city": "Common" if index > 3 else "Rare"} for index, row in enumerate(rows)]
    result = nk.Matcher(rows).result
    rare, common = (result.explain_pair(*pair).field_evidence[3] for pair in ((0, 1), (4, 5)))
    assert rare > common + 2


@pytest.mark.parametrize("max_token_search_records", [0, 10**6])
def test_blocking_finds_true_pairs_with_a_bounded_number_of_candidates(
    monkeypatch, max_token_search_records
):
    monkeypatch.setattr(blocking, "MAX_TOKEN_SEARCH_RECORDS", max_token_search_records)
    rows, entities = generate_people(1000)
    keys = blocking.propose_pairs(nk.Matcher(rows).result.dataset.records)
    expected = list_pairs(entities)
    assert len(expected & set(zip(*decode_pairs(keys), strict=True))) > 0.98 * len(expected)
    assert len(keys) <= (2 * blocking.NEIGHBOR_COUNT + 1) * len(rows)


def test_token_search_keeps_rare_tokens_within_a_small_budget(monkeypatch):
    monkeypatch.setattr(blocking, "BASE_POSTING_BUDGET", 0)
    monkeypatch.setattr(blocking, "POSTING_BUDGET_PER_RECORD", 30)
    first, second, entities = generate_products()
    left, right = decode_pairs(
        blocking.propose_pairs(nk.Matcher(first, second).result.dataset.records)
    )
    assert (left < len(first)).all()
    assert (right >= len(first)).all()
    assert (entities[left] == entities[right]).sum() == len(first)
