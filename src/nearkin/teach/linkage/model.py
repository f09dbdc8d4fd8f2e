"""Tie the stages together: `LinkageModel` is fixed by the records, `LinkageFit` by the answers."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nearkin.teach.answers.constraints import (
    ConstraintGraph,
    Constraints,
    Resolution,
    link_duplicate_rows,
    resolve_conflicts,
)
from nearkin.teach.answers.records import Answer
from nearkin.teach.caching import single_threaded_property
from nearkin.teach.linkage.candidates import Candidates, build_candidates
from nearkin.teach.linkage.classifier import (
    Linearization,
    PairScorer,
    Posterior,
    TrainingSet,
    fit_posterior,
    predict_left_out,
)
from nearkin.teach.linkage.competition import PairGraph
from nearkin.teach.linkage.entities import Entities
from nearkin.teach.linkage.prior import Prior
from nearkin.teach.linkage.quality import Calibration, Quality, estimate_quality
from nearkin.teach.linkage.questions import (
    AUDIT_START,
    MAX_POOL_LOG_ODDS,
    QuestionPool,
    build_pool,
    estimate_gains,
    rank_questions,
)
from nearkin.teach.linkage.records import RecordSet, encode_pairs, find_keys
from nearkin.teach.linkage.resolution import MERGE_THRESHOLDS, resolve_entities

# Up to this many candidate pairs and records, each answer updates the competition and the pool of
# questions. Beyond it both stay as the prior gave them, so an answer takes constant time.
MAX_DYNAMIC_SIZE = 60_000
DYNAMIC_POOL_SIZE = 2_000
STATIC_POOL_SIZE = 20_000
# Clusters that questions treat as settled are those formed at the first thresholds.
TIGHT_THRESHOLDS = MERGE_THRESHOLDS[:2]
# Above this exclusivity, a record has at most one partner.
UNIQUE_EXCLUSIVITY = 0.75
MIN_TIE_PROBABILITY = 0.01
# Answering can stop when this many more are expected to gain less than this many nats per match.
STOP_HORIZON = 10
STOP_GAIN = 0.01

NO_PAIRS = np.empty(0, np.int64)
NO_ANSWERS = TrainingSet(NO_PAIRS, np.empty(0, bool), np.empty(0))


class Nodes(NamedTuple):
    """Records that are equal in every field share one node, and are compared once."""

    rows: np.ndarray  # The first record of each node.
    indices: np.ndarray  # The node of each record.


class LinkageModel:
    """Everything that is learned from the records alone. Each part is computed on first use."""

    def __init__(self, records: RecordSet, is_retired: np.ndarray, one_to_one: bool | None) -> None:
        self.records = records
        self.is_retired = is_retired
        self.one_to_one = one_to_one

    @single_threaded_property
    def nodes(self) -> Nodes:
        representatives = self.records.find_representatives()
        is_first = representatives == np.arange(len(representatives))
        return Nodes(np.flatnonzero(is_first), (is_first.cumsum() - 1)[representatives])

    @single_threaded_property
    def multiplicities(self) -> np.ndarray:
        return np.bincount(self.nodes.indices[~self.is_retired], minlength=len(self.nodes.rows))

    @single_threaded_property
    def candidates(self) -> Candidates:
        has_copies = len(self.nodes.rows) < len(self.records)
        return build_candidates(
            self.records.select_rows(self.nodes.rows) if has_copies else self.records
        )

    @single_threaded_property
    def prior(self) -> Prior:
        return Prior.from_candidates(self.candidates, self.one_to_one)

    @single_threaded_property
    def retired_pairs(self) -> np.ndarray:
        if not self.is_retired.any():
            return NO_PAIRS
        return np.flatnonzero(
            (self.multiplicities == 0)[self.candidates.graph.endpoints].any(axis=0)
        )

    @single_threaded_property
    def prior_fit(self) -> LinkageFit:
        return LinkageFit(self, ())

    @property
    def is_dynamic(self) -> bool:
        return len(self.candidates.keys) + len(self.nodes.rows) <= MAX_DYNAMIC_SIZE

    def fit_answers(self, answers: Sequence[Answer]) -> LinkageFit:
        """Return the fit to `answers`, whose rows number the records of all tables end to end."""
        return LinkageFit(self, answers) if answers else self.prior_fit

    def find_pairs(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the index among the candidates of each pair of records, or -1."""
        nodes = self.nodes.indices
        return find_keys(self.candidates.keys, encode_pairs(nodes[a], nodes[b]))

    def score_pairs(self, parameters: np.ndarray, answers: TrainingSet) -> PairScorer:
        graph, features = self.candidates.graph, self.prior.features
        return PairScorer(graph, features, parameters, answers, self.retired_pairs)


class NodeLinks(NamedTuple):
    """The answers that hold, on nodes. A copy that answers separate gets a node of its own."""

    nodes: np.ndarray  # The node of each record.
    node_count: int
    must_links: np.ndarray  # Shape (2, link_count).
    cannot_links: np.ndarray


class LinkageFit:
    """The result of one list of answers. Each part is computed on first use."""

    def __init__(self, model: LinkageModel, answers: Sequence[Answer]) -> None:
        self.model = model
        self.answers = tuple(answers)
        self.constraints = Constraints.from_records(self.answers)

    @single_threaded_property
    def resolution(self) -> Resolution:
        """Which answers hold. Of those in a conflict, the prior's least plausible is overruled."""

        def get_plausibility() -> np.ndarray:
            pairs = self.model.find_pairs(self.constraints.a, self.constraints.b)
            log_odds = np.append(self.model.prior_fit.scorer.log_odds, -np.inf)[pairs]
            return expit(np.where(self.constraints.is_must_link, log_odds, -log_odds).clip(-4, 4))

        steps = np.array([answer.step for answer in self.answers if answer.verdict != "unsure"])
        return resolve_conflicts(self.constraints, get_plausibility, steps)

    @single_threaded_property
    def step_count(self) -> int:
        return len({answer.step for answer in self.answers})

    @single_threaded_property
    def training_set(self) -> TrainingSet:
        """The answers that hold and concern candidate pairs. Those of one step share one vote."""
        constraints = self.constraints
        pairs = self.model.find_pairs(constraints.a, constraints.b)
        is_used = self.resolution.is_held & (pairs >= 0)
        step_by_id = {answer.id: answer.step for answer in self.answers}
        steps = [step_by_id[answer_id] for answer_id in constraints.record_ids[is_used].tolist()]
        step_sizes = Counter(steps)
        weights = np.array([1 / step_sizes[step] for step in steps])
        return TrainingSet(pairs[is_used], constraints.is_must_link[is_used], weights)

    @single_threaded_property
    def _answered(self) -> Linearization:
        model, answers = self.model, self.training_set
        answered = model.prior_fit.scorer.linearize_pairs(answers.pairs)
        # Without competition the log odds are linear already.
        is_nonlinear = model.prior.mean[-2:].any() or model.prior.covariance[-2:].any()
        if is_nonlinear and model.is_dynamic and len(answers.pairs):
            parameters = fit_posterior(model.prior, answered, answers).mean
            answered = model.score_pairs(parameters, answers).linearize_pairs(answers.pairs)
        return answered

    @single_threaded_property
    def posterior(self) -> Posterior:
        prior = self.model.prior
        if not len(self.training_set.pairs):
            return Posterior(prior.mean, prior.covariance)
        return fit_posterior(prior, self._answered, self.training_set)

    @single_threaded_property
    def calibration(self) -> Calibration:
        left_out = predict_left_out(self.posterior, self._answered, self.training_set)
        return Calibration.fit(left_out, self.training_set)

    @single_threaded_property
    def scorer(self) -> PairScorer:
        return self.model.score_pairs(self.posterior.mean, self.training_set)

    @property
    def is_unique(self) -> tuple[bool, bool]:
        """Whether an entity has at most one record of the first table, and of the second."""
        first_has_one_partner, second_has_one_partner = (
            self.posterior.mean[-2:] > UNIQUE_EXCLUSIVITY
        )
        if not self.model.records.is_linking:
            return False, False
        return bool(second_has_one_partner), bool(first_has_one_partner)

    @single_threaded_property
    def _node_links(self) -> NodeLinks:
        constraints, is_held = self.constraints, self.resolution.is_held
        rows = np.array([constraints.a, constraints.b])[:, is_held]
        is_must_link = constraints.is_must_link[is_held]
        first_rows, nodes = self.model.nodes
        node_count = len(first_rows)
        copies = np.unique(rows[first_rows[nodes[rows]] != rows])
        if len(copies):
            graph, nodes = ConstraintGraph(), nodes.copy()
            for a, b, is_same in zip(*rows.tolist(), is_must_link.tolist(), strict=True):
                graph.add_constraint(a, b, is_same)
            duplicates = zip(copies.tolist(), first_rows[nodes[copies]].tolist(), strict=True)
            linked, separated = link_duplicate_rows(graph, duplicates)
            for _, row in separated:
                nodes[row], node_count = node_count, node_count + 1
            for row, partner in linked:
                nodes[row] = nodes[partner]
        links = nodes[rows]
        is_must_link &= links[0] != links[1]
        is_cannot_link = ~constraints.is_must_link[is_held]
        return NodeLinks(nodes, node_count, links[:, is_must_link], links[:, is_cannot_link])

    def _cluster_nodes(self, probabilities: np.ndarray, thresholds: Sequence[float]) -> np.ndarray:
        links = self._node_links
        if all(self.is_unique):
            # Competitors that tie share one link, so none is likely by itself. Between copies,
            # or when links are forced to be one-to-one, the best of them still gets it.
            features = self.model.prior.features
            is_tied = (features @ self.posterior.mean[:-2] > 0) & (
                probabilities > MIN_TIE_PROBABILITY
            )
            is_tied &= bool(self.model.one_to_one) | (features[:, -1] > 0)
            tie_probabilities = min(thresholds) + (1 + probabilities) / 100
            probabilities = np.where(
                is_tied, np.maximum(probabilities, tie_probabilities), probabilities
            )
        return resolve_entities(
            PairGraph(self.model.candidates.graph.endpoints, links.node_count),
            probabilities,
            links.must_links,
            links.cannot_links,
            self.model.records.first_count,
            self.is_unique,
            thresholds,
        )

    def _apply_answers(self, probabilities: np.ndarray) -> np.ndarray:
        """Set the probability of each answered pair of nodes to 1 or 0."""
        links = self._node_links
        for pairs, probability in ((links.must_links, 1), (links.cannot_links, 0)):
            indices = find_keys(self.model.candidates.keys, encode_pairs(*pairs))
            probabilities[indices[indices >= 0]] = probability
        return probabilities

    @single_threaded_property
    def entities(self) -> Entities:
        model, links = self.model, self._node_links
        probabilities = self._apply_answers(
            self.calibration.compute_probabilities(self.scorer.log_odds)
        )
        labels = self._cluster_nodes(probabilities, MERGE_THRESHOLDS)
        graph = PairGraph(model.candidates.graph.endpoints, links.node_count)
        if (
            links.cannot_links.size
        ):  # One *different* answer settles every pair across two entities.
            separated = np.unique(encode_pairs(*labels[links.cannot_links]))
            probabilities[find_keys(separated, encode_pairs(*labels[graph.endpoints])) >= 0] = 0
        components = PairGraph(links.must_links, links.node_count).find_components()
        return Entities(
            graph,
            model.candidates.keys,
            probabilities,
            labels,
            components,
            links.nodes,
            model.is_retired,
            model.records.first_count,
            all(self.is_unique),
        )

    @single_threaded_property
    def _tight_clusters(self) -> np.ndarray:
        if self.answers and not self.model.is_dynamic:
            return self.model.prior_fit._tight_clusters
        if all(self.is_unique):
            return np.arange(self._node_links.node_count)
        probabilities = self._apply_answers(expit(self.scorer.log_odds))
        return self._cluster_nodes(probabilities, TIGHT_THRESHOLDS)

    @single_threaded_property
    def _pool(self) -> QuestionPool:
        model = self.model
        if self.answers and not model.is_dynamic:
            return model.prior_fit._pool
        closed_pairs = np.concatenate([self.training_set.pairs, model.retired_pairs])
        size = DYNAMIC_POOL_SIZE if model.is_dynamic else STATIC_POOL_SIZE
        return build_pool(
            self.scorer, closed_pairs, self._tight_clusters, model.multiplicities, size
        )

    @single_threaded_property
    def _is_open(self) -> np.ndarray:
        """Whether each pair of the pool is unanswered, and so are its two clusters."""
        rows = np.array([answer.rows for answer in self.answers], np.int64).reshape(-1, 2).T
        answered_groups = encode_pairs(*self._tight_clusters[self.model.nodes.indices[rows]])
        is_answered = np.isin(self._pool.pairs, self.model.find_pairs(*rows))
        return ~is_answered & ~np.isin(self._pool.groups, answered_groups)

    @single_threaded_property
    def question(self) -> tuple[int, int] | None:
        """The pair of records most worth asking about, or None."""
        model, pool = self.model, self._pool
        order = rank_questions(pool, self.posterior, self.calibration.scales, self.step_count)
        for pair in pool.pairs[order[self._is_open[order]]]:
            a, b = model.nodes.rows[model.candidates.graph.endpoints[:, pair]].tolist()
            if self.resolution.graph.get_implied_link(a, b) is None:
                return a, b
        return None

    def _estimate_boundary_deviation(self) -> float:
        """Return the posterior standard deviation of the log odds of a typical uncertain pair."""
        log_odds = self.scorer.log_odds
        pairs = np.flatnonzero(abs(log_odds) < MAX_POOL_LOG_ODDS)
        pairs = pairs[:: len(pairs) // STATIC_POOL_SIZE + 1]
        weights = expit(log_odds[pairs]) * expit(-log_odds[pairs])
        gradient = weights @ self.scorer.linearize_pairs(pairs).gradients / (weights.sum() + 1e-300)
        return float(np.sqrt(abs(gradient @ self.posterior.covariance @ gradient)))

    def _can_stop(self) -> bool:
        if self.step_count < AUDIT_START:
            return self.model.is_dynamic and self.question is None
        gains = np.sort(estimate_gains(self._pool, self.posterior)[self._is_open])[-STOP_HORIZON:]
        return self.question is None or gains.sum() < max(STOP_GAIN * self.entities.pair_count, 1)

    @single_threaded_property
    def quality(self) -> Quality:
        return estimate_quality(
            self.entities.histograms,
            self.calibration,
            self._estimate_boundary_deviation(),
            self.step_count,
            bool(self._can_stop()),
        )
