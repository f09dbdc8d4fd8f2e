"""Weighs the models' predictions for the answered rows against the answers, which may be wrong."""

import numpy as np

from nearkin.teach.clustering.base import softmax

# Each sweep carries evidence one answer further. Many answers get fewer sweeps, so that sweeps ×
# answers × groups stays near MAX_SWEEP_WORK.
MIN_SWEEPS, MAX_SWEEPS = 2, 8
MAX_SWEEP_WORK = 300_000

DAMPING = 0.3  # The share of its previous value that a message keeps.


def propagate_beliefs(
    priors: np.ndarray, pairs: np.ndarray, is_must_link: np.ndarray, error_rate: float
) -> np.ndarray:
    """Return each row's probability of each group, by loopy belief propagation.

    Parameters
    ----------
    priors : ndarray of shape (row_count, group_count)
    pairs : ndarray of shape (pair_count, 2)
        Indices into `priors`.
    is_must_link : ndarray of shape (pair_count,)
    error_rate : float
        The probability that an answer is wrong.
    """
    from scipy import sparse

    pair_count, log_priors = len(pairs), np.log(priors)
    senders, receivers = np.concatenate([pairs, pairs[:, ::-1]]).T
    incidence = sparse.csr_array(
        (np.ones(2 * pair_count, np.float32), (receivers, np.arange(2 * pair_count))),
        shape=(len(priors), 2 * pair_count),
    )
    # A message is ε + (1 − 2ε)p along a must-link, and ε + (1 − 2ε)(1 − p) along a cannot-link.
    is_must_link = np.tile(is_must_link, 2)[:, None]
    offsets = np.where(is_must_link, error_rate, 1 - error_rate).astype(np.float32)
    slopes = 1 - 2 * offsets
    messages = np.zeros((2 * pair_count, priors.shape[1]), np.float32)
    log_beliefs = log_priors
    sweep_count = np.clip(
        MAX_SWEEP_WORK // (pair_count * priors.shape[1] + 1), MIN_SWEEPS, MAX_SWEEPS
    )
    for sweep in range(sweep_count):
        # A sender omits the message that it received along the same pair.
        sent = softmax(log_beliefs[senders] - np.roll(messages, pair_count, axis=0))
        latest = np.log(offsets + slopes * sent)
        messages = (1 - DAMPING) * latest + DAMPING * messages if sweep else latest
        log_beliefs = log_priors + incidence @ messages
    return softmax(log_beliefs)
