"""Learns only the linear part of a taught distance, as a matrix, without a lesson."""

from collections.abc import Sequence

import numpy as np

from nearkin.teach.answers.constraints import get_group_node
from nearkin.teach.answers.records import Link
from nearkin.teach.clustering.events import GroupLayout
from nearkin.teach.clustering.fit_cache import FitState
from nearkin.teach.clustering.sample import TrainingSample
from nearkin.teach.clustering.settings import FitInputs, Seeding
from nearkin.teach.clustering.state_resolver import LEARNERS
from nearkin.teach.dataset import validate_cluster_count, validate_features, validate_method
from nearkin.teach.labels import NO_LABEL


def learn_components(
    features: np.ndarray,
    *,
    links: Sequence[Link] = (),
    label_codes: np.ndarray | None = None,
    cluster_count: int | None = None,
    method: str = "guided",
    seed: int = 0,
) -> np.ndarray:
    """Return L, such that the learned distance is |Lu − Lv|.

    Parameters
    ----------
    features : ndarray of shape (row_count, feature_count)
    links : sequence of (a, b, verdict)
    label_codes : ndarray of shape (row_count,), optional
        Each row's group, numbered from 0, or NO_LABEL.
    cluster_count, method, seed
        As `clusters`, `method` and `seed` of `Lesson`.
    """
    assignments = []
    if label_codes is not None:
        validate_cluster_count(int(label_codes.max()) + 1 or None)
        assignments = [
            (row, get_group_node(code), "same")
            for row, code in enumerate(label_codes.tolist())
            if code != NO_LABEL
        ]
    seeding = Seeding(0, len(assignments), GroupLayout(validate_cluster_count(cluster_count)))
    inputs = FitInputs((*assignments, *links), seeding, len(assignments))
    learner = LEARNERS[validate_method(method)](TrainingSample(validate_features(features), seed))
    return FitState(learner, inputs).embedding.matrix.T.copy()
