"""Messages that edit a lesson's groups and settings.

Group ids are those of revision `view`, which the page displays and which may be an earlier one.
"""

from nearkin.teach import Lesson, Outcome
from nearkin.web.protocol import Command, Index, Reply


class LinkRows(Command, tag="link_rows"):
    """Store must-link constraints between all of `ids`, as one step."""

    ids: list[Index]


class AssignGroup(Command, tag="assign_group"):
    """Assign `ids` to a group, given by its id or by a name."""

    ids: list[Index]
    group: int | str
    view: int | None = None


class RenameGroup(Command, tag="rename_group"):
    group: int
    name: str
    view: int | None = None


class MergeGroups(Command, tag="merge_groups"):
    groups: list[int]
    view: int | None = None


class SplitGroup(Command, tag="split_group"):
    group: int
    view: int | None = None


class SetGroupCount(Command, tag="set_group_count"):
    count: int | None


class SetColumnUsed(Command, tag="set_column_used"):
    column: str
    is_used: bool


def link_rows(lesson: Lesson, message: LinkRows) -> None:
    lesson.together(message.ids)


def assign_group(lesson: Lesson, outcome: Outcome | None, message: AssignGroup) -> Reply:
    return {"group": lesson.assign_group(message.ids, message.group, outcome=outcome)}


def rename_group(lesson: Lesson, outcome: Outcome | None, message: RenameGroup) -> None:
    lesson.rename(message.group, message.name, outcome=outcome)


def merge_groups(lesson: Lesson, outcome: Outcome | None, message: MergeGroups) -> Reply:
    return {"group": lesson.merge_groups(message.groups, outcome=outcome)}


def split_group(lesson: Lesson, outcome: Outcome | None, message: SplitGroup) -> Reply:
    return {"group": lesson.split_group(message.group, outcome=outcome)}


def set_group_count(lesson: Lesson, message: SetGroupCount) -> None:
    lesson.clusters = message.count


def set_column_used(lesson: Lesson, message: SetColumnUsed) -> None:
    if message.is_used:
        lesson.keep(message.column)
    else:
        lesson.drop(message.column)
