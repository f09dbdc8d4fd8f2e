"""The grouping task's settings, as a fold over its events, and the inputs that a learner sees."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Self

from nearkin.teach.answers.constraints import to_link
from nearkin.teach.answers.history import Step
from nearkin.teach.answers.records import Link, Record
from nearkin.teach.clustering.events import (
    ClusterCountEvent,
    ColumnEvent,
    DroppedColumnsEvent,
    GroupEvent,
    GroupLayout,
    PairLabelsEvent,
    RegroupEvent,
    ReseedEvent,
    ResizeEvent,
    RowNameEvent,
    StartEvent,
    Version1Event,
)


@dataclass(frozen=True)
class Seeding:
    """A layout, and its position among the links. `revision` identifies the layout in a cache.

    Attributes
    ----------
    link_count : int
        The number of links that were given before the layout was stored.
    has_all_groups : bool
        Whether a lesson without a `cluster_count` starts with the layout's groups and no others.
    """

    revision: int
    link_count: int
    layout: GroupLayout = field(compare=False)
    has_all_groups: bool = field(default=True, compare=False)


@dataclass(frozen=True)
class FitInputs:
    """Everything that a fit depends on besides the features. It is the key of the fit cache.

    Attributes
    ----------
    links : tuple of Link
        One for each record, oldest first.
    seeding : Seeding
    initial_link_count : int
        The number of links that come from `labels=`.
    earlier_seedings : tuple of Seeding
        Oldest first; only `get_prefix` uses them.
    """

    links: tuple[Link, ...]
    seeding: Seeding
    initial_link_count: int = 0
    earlier_seedings: tuple[Seeding, ...] = field(default=(), compare=False)

    @property
    def cluster_count(self) -> int | None:
        return self.seeding.layout.cluster_count

    def get_prefix(self, link_count: int) -> Self:
        """Return the inputs as they were after `link_count` links."""
        *earlier, seeding = (
            each for each in (*self.earlier_seedings, self.seeding) if each.link_count <= link_count
        )
        links = self.links[:link_count]
        return replace(self, links=links, seeding=seeding, earlier_seedings=tuple(earlier))


@dataclass
class Settings:
    """The settings after some steps.

    Attributes
    ----------
    layouts : list of (revision, GroupLayout)
        Oldest first; the last is current.
    requested_count : int or None
        The number of groups that the user last gave. Merges and splits do not change it.
    names : dict
        The user's name for each named group id.
    overruling_revisions : dict
        For each answer that a merge or split has overruled, the revision of that edit.
    is_version1 : bool
        Whether no version 2 edit has been made. Only then are there `row_names`.
    row_names : dict
        Names that belong to whichever group contains a row. The newest is last.
    """

    layouts: list[tuple[int, GroupLayout]] = field(default_factory=list)
    requested_count: int | None = None
    names: dict[int, str] = field(default_factory=dict)
    dropped_columns: tuple[str, ...] = ()
    overruling_revisions: dict[int, int] = field(default_factory=dict)
    is_version1: bool = True
    row_names: dict[int, str] = field(default_factory=dict)
    _has_pair_labels: bool = False

    @classmethod
    def from_steps(cls, steps: Iterable[Step]) -> Self:
        settings = cls([(0, GroupLayout(None))])
        for step in steps:
            if isinstance(step.event, GroupEvent):
                settings._apply_event(step.event, step.revision)
            elif isinstance(step.event, Version1Event):
                settings._apply_version1_event(step.event)
        return settings

    @property
    def layout(self) -> GroupLayout:
        return self.layouts[-1][1]

    def is_overruled(self, record: Record) -> bool:
        """Whether a merge or split that is newer than `record` contradicts it."""
        return record.step < self.overruling_revisions.get(record.id, 0)

    def create_fit_inputs(self, records: Sequence[Record]) -> FitInputs:
        """Return the inputs for `records`, which must be oldest first."""
        links = list(map(to_link, records))
        if self.overruling_revisions:
            for index, record in enumerate(records):
                if self.is_overruled(record):
                    links[index] = (*links[index][:2], "unsure")
        get_step = attrgetter("step")
        # The first layout precedes every link. In a version 1 file it has the only seeds.
        (revision, layout), *later_layouts = self.layouts
        seedings = [Seeding(revision, 0, layout, self._has_pair_labels)]
        seedings += [
            Seeding(revision, bisect_left(records, revision, key=get_step), layout)
            for revision, layout in later_layouts
        ]
        initial_link_count = bisect_left(records, 1, key=get_step)
        return FitInputs(tuple(links), seedings[-1], initial_link_count, tuple(seedings[:-1]))

    def _apply_event(self, event: GroupEvent, revision: int) -> None:
        self.is_version1, self.row_names = False, {}
        is_stale = isinstance(event, ReseedEvent) and event.base_revision != self.layouts[-1][0]
        if event.layout and not is_stale:
            self.layouts.append((revision, event.layout))
        if event.layout and isinstance(event, StartEvent | ResizeEvent):
            self.requested_count = event.layout.cluster_count
        for group, name in event.names:
            self.names.pop(group, None)
            if name:
                self.names[group] = name
        if isinstance(event, RegroupEvent):
            self.overruling_revisions |= dict.fromkeys(event.overruled_ids, revision)
        elif isinstance(event, ColumnEvent):
            others = set(self.dropped_columns) - {event.column}
            self.dropped_columns = tuple(
                sorted(others if event.is_used else {*others, event.column})
            )

    def _apply_version1_event(self, event: Version1Event) -> None:
        match event:
            case PairLabelsEvent(groups):
                self.row_names |= {rows[0]: name for name, rows in groups}
                self._has_pair_labels = True
            case RowNameEvent(row, name):
                self.row_names.pop(row, None)
                self.row_names[row] = name
            case ClusterCountEvent():
                self.requested_count = event.cluster_count
            case DroppedColumnsEvent(dropped_columns):
                self.dropped_columns = tuple(dropped_columns)
        # Each named row seeds a group, so that no name is lost to a group with two named rows.
        seed_rows = [(group, [row]) for group, row in enumerate(self.row_names)]
        self.layouts = [(0, GroupLayout(self.requested_count, seed_rows))]
