"""Choose the columns to compare, pair those of two tables, and decide each field's type."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.errors import InputError, TooLargeError
from nearkin.features.identifiers import split_name_words
from nearkin.formatting import format_names
from nearkin.tables.arrow import (
    arrow_to_numpy,
    arrow_to_strings,
    get_string_buffers,
    pa,
    pc,
    strings_to_arrow,
    take_cells,
)
from nearkin.tables.number_parsing import is_missing_marker
from nearkin.tables.table import Table, normalize_name
from nearkin.teach.linkage.fields import MISSING_VALUES, FieldType, normalize_texts
from nearkin.teach.linkage.schema import FieldSpec, get_cells, get_numbers, is_comparable

type ColumnMap = Mapping[str, str | Sequence[str]] | Iterable[tuple[str, str]]

# The cost of a pair, and the number of parameters to learn, grow with the number of fields.
MAX_FIELD_COUNT = 100
SAMPLE_SIZE = 3000
SAMPLED_WORD_COUNT = 30
# From this mean word count on, token overlap describes a column better than edit distance.
MIN_TEXT_WORD_COUNT = 2.5
MIN_TEXT_BYTES = 36
# Cells with a smaller share of letters, such as phone numbers, are codes however they are spaced.
MIN_TEXT_LETTER_SHARE = 0.3
# Columns with different names are paired from this affinity of their contents, in [0, 1].
MIN_CONTENT_AFFINITY = 0.3
# So are columns of quantities whose distributions are this close.
MAX_RANK_DISTANCE = 0.15
# Added to the affinity of columns with one name. Contents overrule only a plainly wrong header.
SAME_NAME_BONUS = 0.35
# A column without a partner is used if this share of its words occurs in one of the other table.
MIN_WORD_CONTAINMENT = 0.5
# In fewer rows than this, 1, 2, 3 … may be a measurement.
MIN_COUNTER_ROWS = 20
ID_WORDS = frozenset({"id", "uuid", "guid", "rowid", "index", "idx", "key", "unnamed", "row", "#"})


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """Statistics of one column, from evenly spaced cells."""

    table: Table
    name: str

    @cached_property
    def cells(self) -> list[str]:
        """A sample of the raw cells that are not empty."""
        cells = get_cells(self.table, self.name)
        rows = np.flatnonzero(np.diff(get_string_buffers(cells)[0]))
        sample = arrow_to_strings(take_cells(cells, rows[:: len(rows) // SAMPLE_SIZE + 1]))
        return [cell.strip() for cell in sample if not is_missing_marker(cell)]

    @cached_property
    def texts(self) -> list[str]:
        """The normalised `cells` that hold a value."""
        texts = arrow_to_strings(normalize_texts(strings_to_arrow(self.cells)))
        return [text for text in texts if text not in MISSING_VALUES]

    @cached_property
    def words(self) -> Counter[str]:
        return Counter(word for text in self.texts for word in text.split()[:SAMPLED_WORD_COUNT])

    @cached_property
    def trigrams(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for word, count in self.words.items():
            for start in range(len(word)):
                counts[f" {word} "[start : start + 3]] += count
        return counts

    @property
    def mean_word_count(self) -> float:
        return self.words.total() / max(len(self.texts), 1)

    @cached_property
    def content(self) -> str:
        return self.table.infer_content(self.name)

    @cached_property
    def is_quantity(self) -> bool:
        """Whether the cells are numbers whose size matters, unlike postcodes, years or ids."""
        if self.content != "number" or not self.cells:
            return False
        integers = [
            match[1] for cell in self.cells if (match := re.fullmatch(r"(\d+)(\.0)?", cell))
        ]
        lengths = Counter(map(len, integers))
        if len(integers) > 0.9 * len(self.cells):
            length, count = lengths.most_common(1)[0]
            if length >= 7 or (length >= 4 and count > 0.8 * len(integers)):
                return False
        return True

    @cached_property
    def sorted_numbers(self) -> np.ndarray:
        numbers = get_numbers(Table({self.name: self.cells}), [self.name])
        return np.sort(numbers[~np.isnan(numbers)])

    @cached_property
    def is_row_id(self) -> bool:
        """Whether each row has its own value, which counts the rows or is named like an id."""
        if len(set(self.cells)) < len(self.cells) or self.mean_word_count > 2:
            return False
        cells = get_cells(self.table, self.name)
        if len(self.table) < 2 or len(cells.unique()) < len(self.table):
            return False
        if self.is_counter:
            return True
        words = split_name_words(self.name)
        return self.table.named and not ID_WORDS.isdisjoint({words[0], words[-1]})

    @cached_property
    def is_counter(self) -> bool:
        """Whether the cells number the rows, perhaps after a prefix, sorting or some deletions."""
        cells = get_cells(self.table, self.name)
        digits = pc.extract_regex(cells, r"^\D{0,12}(?P<number>\d{1,15})$")
        if digits.null_count or len(cells) < 2:
            return False
        numbers = np.sort(arrow_to_numpy(digits.field("number").cast(pa.int64())))
        if len(cells) < MIN_COUNTER_ROWS:
            return bool(numbers[0] <= 1 and (np.diff(numbers) == 1).all())
        return bool(np.diff(numbers).all() and np.mean(np.diff(numbers) == 1) > 0.7)


def infer_fields(
    tables: Sequence[Table],
    columns: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    column_map: ColumnMap = (),
) -> list[FieldSpec]:
    """Return the fields to compare. The parameters are those of `Matcher`."""
    mapped = _resolve_column_map(tables, column_map)
    selected = None if columns is None else _resolve_names(tables, columns)
    ignored = _resolve_names(tables, ignore)
    profiles = [
        [
            profile
            for name in table.names
            if is_comparable(table, name) and name not in ignored[side]
            if not any(name in group[side] for group in mapped)
            if (profile := ColumnProfile(table, name)).texts
        ]
        for side, table in enumerate(tables)
    ]
    if len(tables) == 1:
        groups = [[[p]] for p in profiles[0] if selected is not None or not p.is_row_id]
        groups = groups or [[[profile]] for profile in profiles[0]]
    else:
        groups = _pair_columns(profiles[0], profiles[1], keep_counters=selected is not None)
    if selected is not None:
        groups = [
            group
            for group in groups
            if any(
                p.name in names for part, names in zip(group, selected, strict=True) for p in part
            )
        ]
    groups += [
        [
            [ColumnProfile(table, name) for name in names]
            for table, names in zip(tables, group, strict=True)
        ]
        for group in mapped
    ]
    if not any(all(group) for group in groups):
        raise InputError(_describe_missing_fields(tables))
    if len(groups) > MAX_FIELD_COUNT:
        raise TooLargeError(
            f"{len(groups):,} columns are more than the {MAX_FIELD_COUNT} that records can be "
            "matched on; choose some with --columns or columns="
        )
    return [
        FieldSpec(_choose_type(group), tuple(tuple(p.name for p in part) for part in group))
        for group in groups
    ]


def _describe_missing_fields(tables: Sequence[Table]) -> str:
    if len(tables) == 1:
        return (
            f"no column of texts or values is left to compare, of {format_names(tables[0].names)}"
        )
    first, second = (format_names(table.names) for table in tables)
    return (
        f"no column of the first table ({first}) resembles one of the second ({second}); pair "
        "them with --map LEFT=RIGHT or column_map="
    )


def _resolve_names(tables: Sequence[Table], names: Iterable[str]) -> list[set[str]]:
    """Return each table's columns among `names`, each of which must be in some table."""
    resolved: list[set[str]] = [set() for _ in tables]
    for name in [names] if isinstance(names, str) else names:
        is_found = False
        for table, table_names in zip(tables, resolved, strict=True):
            with suppress(InputError):
                table_names.add(table.resolve_name(name))
                is_found = True
        if not is_found:
            known = list(dict.fromkeys(known for table in tables for known in table.names))
            raise InputError(f"there is no column {name!r}; the columns are {format_names(known)}")
    return resolved


def _resolve_column_map(tables: Sequence[Table], column_map: ColumnMap) -> list[list[list[str]]]:
    """Return groups of [first table's columns, second table's]. A repeated name joins a group."""
    groups: list[list[list[str]]] = []
    for left, rights in column_map.items() if isinstance(column_map, Mapping) else column_map:
        if len(tables) == 1:
            raise InputError("a column map pairs the columns of two tables, but there is only one")
        for right in [rights] if isinstance(rights, str) else rights:
            names = [
                table.resolve_name(name) for table, name in zip(tables, (left, right), strict=True)
            ]
            for table, name in zip(tables, names, strict=True):
                if not is_comparable(table, name):
                    raise InputError(
                        f"column {name!r} holds vectors or images, which are not matched"
                    )
            group = next((g for g in groups if names[0] in g[0] or names[1] in g[1]), None)
            if group is None:
                group = [[], []]
                groups.append(group)
            for part, name in zip(group, names, strict=True):
                part += [name] if name not in part else []
    return groups


def _pair_columns(
    first: list[ColumnProfile], second: list[ColumnProfile], keep_counters: bool
) -> list[list[list[ColumnProfile]]]:
    """Return groups of [first table's columns, second table's] that hold the same attribute."""
    from scipy.optimize import linear_sum_assignment  # Slow to import, and one table needs none.

    if len(first) == len(second) == 1:
        return [[first, second]]
    affinities = np.zeros((len(first), len(second)))
    for i, j in np.ndindex(affinities.shape):
        affinities[i, j] = _compute_affinity(first[i], second[j], keep_counters)
    affinities[affinities < MIN_CONTENT_AFFINITY] = 0
    groups = [
        [[first[i]], [second[j]]]
        for i, j in zip(*linear_sum_assignment(affinities, maximize=True), strict=True)
        if affinities[i, j]
    ]
    for side, (own, others) in enumerate([(first, second), (second, first)]):
        for profile in own:
            is_paired = any(profile in group[side] for group in groups)
            if not is_paired and profile.content == "text" and not profile.is_row_id:
                _attach_column(groups, profile, side, others)
        for group in groups:
            group[side].sort(key=own.index)
    return groups


def _attach_column(
    groups: list[list[list[ColumnProfile]]],
    profile: ColumnProfile,
    side: int,
    others: list[ColumnProfile],
) -> None:
    """Join a column to the field that it is a part of, as a surname is of a full name.

    If its words occur in the other table but no field lacks them, it forms a one-sided field, which
    only the comparison of whole records sees.
    """

    def compute_containment(other: ColumnProfile) -> float:
        shared = sum(count for word, count in profile.words.items() if word in other.words)
        return shared / profile.words.total()

    container = max(others, key=compute_containment, default=None)
    if container is None or compute_containment(container) < MIN_WORD_CONTAINMENT:
        return
    for group in groups:
        if container in group[1 - side]:
            own_count, other_count = (
                sum(member.mean_word_count for member in group[index]) for index in (side, 1 - side)
            )
            if (
                own_count + profile.mean_word_count / 2
                < other_count
                < 3 * (own_count + profile.mean_word_count)
            ):
                group[side].append(profile)
                return
    groups.append([[profile], []] if side == 0 else [[], [profile]])


def _compute_affinity(a: ColumnProfile, b: ColumnProfile, keep_counters: bool) -> float:
    if not keep_counters and a.is_row_id and b.is_row_id and a.is_counter and b.is_counter:
        return 0.0
    affinity = (_compute_overlap(a.words, b.words) + _compute_overlap(a.trigrams, b.trigrams)) / 2
    if a.content == b.content == "date":  # Their spellings may have nothing in common.
        affinity = max(affinity, MIN_CONTENT_AFFINITY)
    if a.is_quantity and b.is_quantity and _compute_rank_distance(a, b) < MAX_RANK_DISTANCE:
        affinity = max(affinity, MIN_CONTENT_AFFINITY)
    if a.table.named and b.table.named and normalize_name(a.name) == normalize_name(b.name):
        return affinity + SAME_NAME_BONUS
    # A row counter overlaps with any column of small integers, so it needs a related name.
    shared_words = set(split_name_words(a.name)) & set(split_name_words(b.name))
    is_related = a.table.named and b.table.named and bool(shared_words)
    if not is_related and any(p.is_row_id and p.is_counter for p in (a, b)):
        return 0.0
    return affinity + is_related * SAME_NAME_BONUS / 3


def _compute_rank_distance(a: ColumnProfile, b: ColumnProfile) -> float:
    """Return the Kolmogorov-Smirnov distance between two columns of numbers."""
    points = np.concatenate([a.sorted_numbers, b.sorted_numbers])
    first, second = (np.searchsorted(p.sorted_numbers, points) / len(p.cells) for p in (a, b))
    return float(abs(first - second).max(initial=0))


def _compute_overlap(a: Counter[str], b: Counter[str]) -> float:
    """Return the Bhattacharyya coefficient of two distributions of tokens."""
    shared = sum((a[token] * b[token]) ** 0.5 for token in a.keys() & b.keys())
    return shared / (a.total() * b.total()) ** 0.5


def _choose_type(group: list[list[ColumnProfile]]) -> FieldType:
    profiles = [profile for part in group for profile in part]
    if all(len(part) == 1 for part in group) and all(p.is_quantity for p in profiles):
        return FieldType.NUMBER
    word_count = np.mean([sum(p.mean_word_count for p in part) for part in group if part])
    characters = "".join(word * min(count, 10) for p in profiles for word, count in p.words.items())
    letter_count = sum(map(str.isalpha, characters))
    has_letters = letter_count >= MIN_TEXT_LETTER_SHARE * len(characters)
    is_date = any(profile.content == "date" for profile in profiles)
    # Chinese, Japanese and Thai have no spaces, so a long cell is a text too.
    mean_length = np.mean([len(text.encode()) for p in profiles for text in p.texts] or [0])
    is_long = word_count >= MIN_TEXT_WORD_COUNT or mean_length >= MIN_TEXT_BYTES
    return FieldType.TEXT if is_long and has_letters and not is_date else FieldType.STRING
