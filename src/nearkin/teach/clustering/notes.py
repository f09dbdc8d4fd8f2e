"""Sentences that explain what may surprise the user about a fit."""

import numpy as np

from nearkin.teach.clustering.base import Fit

MAX_DUPLICATE_NOTES = 3

# Suggested pairs are the same a fifth of the time or more when there are groups. Under this share,
# among this many answers, says that nearly every row is a group of its own.
MIN_MUST_LINK_SHARE = 0.03
MIN_ANSWER_COUNT = 40

MAX_OVERRULED_SHARE = 0.2  # Simulated people who err on one answer in ten stay below it.


def list_notes(fit: Fit, group_count: int) -> list[str]:
    """Return the notes for `fit`, whose labels have `group_count` groups."""
    notes = []
    if has_almost_no_must_links(fit):
        constraints = fit.constraints
        notes.append(
            f"These answers fit no grouping: {np.count_nonzero(~constraints.is_must_link):,} of "
            f'{len(constraints):,} are "different", so the groups shown mean little. To find '
            "duplicate records or link two files, use `nearkin match`."
        )
    overruled_count = np.count_nonzero(~fit.resolution.is_held)
    if overruled_count > MAX_OVERRULED_SHARE * max(len(fit.constraints), MIN_ANSWER_COUNT):
        notes.append(
            f"These answers fit no grouping: {overruled_count:,} of {len(fit.constraints):,} "
            'contradict the others. If "same" means the same record, use `nearkin match`.'
        )
    if (requested := fit.inputs.cluster_count or group_count) != group_count:
        if group_count > requested:
            reason = f"your answers and names set too many rows apart to fit in {requested}"
        elif group_count == len(fit.sample.rows):
            reason = "the rows have no more different values than that"
        else:
            reason = "your answers join the rows into no more than that"
        subject = "There is 1 group" if group_count == 1 else f"There are {group_count} groups"
        notes.append(f"{subject}, not {requested}: {reason}.")
    notes += [
        f"Rows {a} and {b} are equal in every column used, so these columns cannot separate them: "
        "they are in different groups, but at distance 0."
        for a, b in fit.separated_duplicates[:MAX_DUPLICATE_NOTES]
    ]
    if overruled_count:
        subject = "1 answer is" if overruled_count == 1 else f"{overruled_count} answers are"
        notes.append(f"{subject} in conflict with newer ones, which prevail.")
    return notes


def has_almost_no_must_links(fit: Fit) -> bool:
    is_must_link = fit.constraints.is_must_link
    return len(is_must_link) >= MIN_ANSWER_COUNT and is_must_link.mean() < MIN_MUST_LINK_SHARE
