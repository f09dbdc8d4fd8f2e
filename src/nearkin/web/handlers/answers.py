"""Messages about answers and their history, which every task shares.

The history is listed as entries: a pair answer, the must-link answers of one selection, or the
rows assigned to one group in one step. An entry's id is that of its first record, which a change
of verdict keeps, so a changed entry keeps its position in the list.
"""

from collections.abc import Collection, Sequence

import numpy as np

from nearkin.errors import InputError
from nearkin.teach.answers.records import VERDICTS, Answer, Record
from nearkin.web.keyword_search import KeywordQuery
from nearkin.web.previews import RowPreviews
from nearkin.web.protocol import Command, Index, Query, Reply, Verdict
from nearkin.web.task import PageTask, SharedHandlerTable

HISTORY_PAGE_SIZE = 25
MAX_ITEMS_PER_ENTRY = 3
MAX_LISTED_CONFLICTS = 10


class AnswerPair(Command, tag="answer"):
    a: Index
    b: Index
    verdict: Verdict


class ChangeAnswer(Command, tag="change_answer"):
    answer_id: int
    verdict: Verdict


class WithdrawEntry(Command, tag="withdraw_entry"):
    """Withdraw the entry that starts with `answer_id`, or only that record if `is_single`."""

    answer_id: int
    is_single: bool = False


class Undo(Command, tag="undo"):
    pass


class Redo(Command, tag="redo"):
    pass


class GetHistory(Query, tag="get_history"):
    """Ask for a page of the entries whose rows match `text`, newest first.

    The reply also has the newest conflicts, every single pair as (a, b, verdict code), and every
    assignment as (row, group).
    """

    offset: Index = 0
    text: str = ""


def store_answer(task: PageTask, message: AnswerPair) -> None:
    task.store_answer(message.a, message.b, message.verdict)


def change_answer(task: PageTask, message: ChangeAnswer) -> None:
    task.session.change(message.answer_id, message.verdict)


def withdraw_entry(task: PageTask, message: WithdrawEntry) -> None:
    if message.is_single:
        return task.session.withdraw(message.answer_id)
    for entry in _group_entries(task.get_history().answers):
        if entry[0].id == message.answer_id:
            return task.session.withdraw(*(record.id for record in entry))
    raise InputError(f"there is no answer with id {message.answer_id}")


def undo_step(task: PageTask, _: Undo) -> None:
    task.session.undo()


def redo_step(task: PageTask, _: Redo) -> None:
    task.session.redo()


def get_history(task: PageTask, message: GetHistory) -> Reply:
    records, conflicts, overruled_ids = task.get_history()
    entries, overruled = _group_entries(records), set(overruled_ids)
    pairs = [
        (first.a, first.b, VERDICTS.index(first.verdict))
        for first, *rest in entries
        if isinstance(first, Answer) and not rest
    ]
    assignments = [(each.row, each.group) for each in records if not isinstance(each, Answer)]
    matching_rows = _find_matching_rows(task.previews, message.text)
    if message.text.strip():
        entries = [e for e in entries if any(row in matching_rows for row in _list_rows(e))]
    entries.sort(key=lambda entry: -entry[0].id)
    offset = message.offset if message.offset < len(entries) else 0

    def describe_entries(listed: Sequence[Sequence[Record]]) -> list[Reply]:
        return [_describe_entry(task.previews, each, overruled, matching_rows) for each in listed]

    return {
        "total": len(entries),
        "offset": offset,
        "pageSize": HISTORY_PAGE_SIZE,
        "entries": describe_entries(entries[offset : offset + HISTORY_PAGE_SIZE]),
        "conflictCount": len(conflicts),
        "conflicts": [
            describe_entries([[record] for record in conflict])
            for conflict in conflicts[-MAX_LISTED_CONFLICTS:]
        ],
        "pairs": np.array(pairs, dtype=np.int32),
        "assignments": np.array(assignments, dtype=np.int32),
    }


def _group_entries(records: Sequence[Record]) -> list[list[Record]]:
    entries: dict[tuple[int, int | str], list[Record]] = {}
    for record in records:
        key = record.step, record.verdict if isinstance(record, Answer) else record.group
        entries.setdefault(key, []).append(record)
    return list(entries.values())


def _list_rows(entry: Sequence[Record]) -> list[int]:
    return list(dict.fromkeys(row for record in entry for row in record.rows))


def _find_matching_rows(previews: RowPreviews, text: str) -> Collection[int]:
    if not text.strip():
        return ()
    return set(previews.keyword_index.find_rows(KeywordQuery(text)).tolist())


def _describe_entry(
    previews: RowPreviews,
    entry: Sequence[Record],
    overruled_ids: Collection[int],
    matching_rows: Collection[int],
) -> Reply:
    first, rows = entry[0], _list_rows(entry)
    if len(rows) > MAX_ITEMS_PER_ENTRY:
        rows.sort(key=lambda row: row not in matching_rows)
    return {
        "id": first.id,
        "isInitial": first.step == 0,
        **({"verdict": first.verdict} if isinstance(first, Answer) else {"group": first.group}),
        "rowCount": len(rows),
        "recordCount": len(entry),
        "overruledCount": sum(record.id in overruled_ids for record in entry),
        "items": previews.get_items(rows[:MAX_ITEMS_PER_ENTRY]),
    }


HANDLERS: SharedHandlerTable = {
    AnswerPair: store_answer,
    ChangeAnswer: change_answer,
    WithdrawEntry: withdraw_entry,
    Undo: undo_step,
    Redo: redo_step,
    GetHistory: get_history,
}
