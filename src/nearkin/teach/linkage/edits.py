"""Express splitting a record off an entity, and joining two entities, as answers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.errors import InputError
from nearkin.teach.answers.events import Verdict
from nearkin.teach.linkage.result import MatchResult


class AnswerEdit(NamedTuple):
    """Answers to add, and the ids of the earlier answers that contradict them."""

    links: list[tuple[int, int, Verdict]]
    withdrawn_ids: list[int]


def plan_split(result: MatchResult, row: int) -> AnswerEdit:
    """Return *different* answers between `row` and each record of its entity that it can match."""
    entities = result.fit.entities
    members = entities.get_members(entities.labels[row])
    partners = _select_partners(result, row, members)
    if not partners:
        raise InputError("the record is alone in its entity, so there is nothing to split it from")
    withdrawn_ids = [a.id for a in result.fit.answers if a.verdict == "same" and row in a.rows]
    links = [_create_link(row, other, "different") for other in partners]
    if len(withdrawn_ids) > 1:  # Those answers also connected other records with each other.
        roots = result.fit.resolution.graph.root
        confirmed = [each for each in members.tolist() if roots.get(each) == roots[row]]
        links += _connect_rows(result, np.setdiff1d(confirmed, [row]))
    return AnswerEdit(links, withdrawn_ids)


def plan_join(result: MatchResult, entity_ids: Sequence[int]) -> AnswerEdit:
    """Return *same* answers that connect all the records of these entities."""
    members = np.sort(np.concatenate([result.get_members(each) for each in entity_ids]))
    if len(members) == 1:
        raise InputError(f"entity {entity_ids[0]} has one record, so there is nothing to confirm")
    if not (links := _connect_rows(result, members)):
        raise InputError("both entities are records of one table; only links across tables count")
    labels = result.fit.entities.labels
    joined_labels = set(labels[members].tolist())
    withdrawn_ids = [
        answer.id
        for answer in result.fit.answers
        if answer.verdict == "different" and {labels[answer.a], labels[answer.b]} <= joined_labels
    ]
    return AnswerEdit(links, withdrawn_ids)


def _connect_rows(result: MatchResult, rows: np.ndarray) -> list[tuple[int, int, Verdict]]:
    """Return a spanning tree of *same* answers over ascending `rows`, or none if none can exist."""
    partners = _select_partners(result, int(rows[0]), rows) if len(rows) else []
    links = [_create_link(int(rows[0]), other, "same") for other in partners]
    if partners and result.dataset.second_offset:
        others = _select_partners(result, partners[0], rows[1:])
        links += [_create_link(partners[0], other, "same") for other in others]
    return links


def _select_partners(result: MatchResult, row: int, members: np.ndarray) -> list[int]:
    """Return the other `members`; with two tables, those of the other table."""
    offset = result.dataset.second_offset
    return members[(members < offset) != (row < offset) if offset else members != row].tolist()


def _create_link(a: int, b: int, verdict: Verdict) -> tuple[int, int, Verdict]:
    return min(a, b), max(a, b), verdict
