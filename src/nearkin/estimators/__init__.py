"""nearkin as scikit-learn estimators."""

from nearkin.estimators.metric_learner import PairwiseMetricLearner
from nearkin.estimators.neighbors import NeighborsTransformer
from nearkin.estimators.pair_targets import mark_pairs

__all__ = ["NeighborsTransformer", "PairwiseMetricLearner", "mark_pairs"]
