"""Must-link and cannot-link constraints: their transitive closure, and their conflicts.

A node is a row index, or a negative *group node*. An assignment is a must-link between a row and
its group's node. Any two group nodes are implicitly cannot-linked, so assignments to g groups cost
one constraint each, and not g.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nearkin.teach.answers.records import Answer, Link, Record

# Scales the plausibility of a constraint on the first row of a conflict's newest constraint. That
# is the row which a suggested question tests.
TESTED_ROW_FACTOR = 0.5

# Bounds constraints × passes in `resolve_conflicts`. More passes let the newest constraint prevail
# in more of the older conflicts; the newest constraint of all prevails from the first pass.
MAX_RESOLUTION_WORK = 8000


def get_group_node(group_id: int) -> int:
    """Return the node of a group id. The function is its own inverse."""
    return -1 - group_id


def to_link(record: Record) -> Link:
    if isinstance(record, Answer):
        return record.a, record.b, record.verdict
    return record.row, get_group_node(record.group), "same"


@dataclass(frozen=True, eq=False)
class Constraints:
    """Constraints as parallel arrays, oldest first. An "unsure" answer is no constraint.

    Attributes
    ----------
    a, b : ndarray of int64
        The two nodes. Only `b` can be a group node.
    is_must_link : ndarray of bool
    record_ids : ndarray of int64
        The answer that each constraint comes from.
    """

    a: np.ndarray
    b: np.ndarray
    is_must_link: np.ndarray
    record_ids: np.ndarray

    @classmethod
    def from_records(cls, records: Sequence[Record]) -> Self:
        return cls.from_links(list(map(to_link, records)), [record.id for record in records])

    @classmethod
    def from_links(cls, links: Sequence[Link], record_ids: Sequence[int] | None = None) -> Self:
        """By default, a constraint's record id is the index of its link."""
        a, b, verdicts = zip(*links, strict=True) if links else ((), (), ())
        verdict_array = np.array(verdicts, object)
        kept = np.flatnonzero(verdict_array != "unsure")
        ids = kept if record_ids is None else np.array(record_ids, np.int64)[kept]
        is_must_link = verdict_array[kept] == "same"
        return cls(np.array(a, np.int64)[kept], np.array(b, np.int64)[kept], is_must_link, ids)

    def __len__(self) -> int:
        return len(self.a)

    @cached_property
    def edges(self) -> list[tuple[int, int, bool]]:
        """(a, b, is_must_link) for each constraint, for loops in Python."""
        return list(zip(self.a.tolist(), self.b.tolist(), self.is_must_link.tolist(), strict=True))


class ConstraintGraph:
    """The components that must-links form, and the cannot-links between components.

    Attributes
    ----------
    root : dict
        Each node's component. A component with a group node has that node as its root.
    members : dict
        Each root's rows.
    cannot_links : dict
        For each root, the number of cannot-links to each other root.
    """

    def __init__(self) -> None:
        self.root: dict[int, int] = {}
        self.members: dict[int, list[int]] = {}
        self.cannot_links: dict[int, dict[int, int]] = {}

    def add_node(self, node: int) -> int:
        """Return the root of `node`, which becomes a component of its own if it is new."""
        root = self.root.get(node)
        if root is None:
            root = self.root[node] = node
            self.members[node], self.cannot_links[node] = [node] if node >= 0 else [], {}
        return root

    def get_implied_link(self, a: int, b: int) -> bool | None:
        """Return True for an implied must-link, False for a cannot-link, and None for neither."""
        a, b = self.root.get(a, a), self.root.get(b, b)
        if a == b:
            return True
        return False if (a < 0 and b < 0) or b in self.cannot_links.get(a, ()) else None

    def add_constraint(self, a: int, b: int, is_must_link: bool) -> bool:
        """Add a constraint unless the graph implies its opposite, and return whether it holds."""
        a, b = self.add_node(a), self.add_node(b)
        if a == b:
            return is_must_link
        links_of_a = self.cannot_links[a]
        if not is_must_link:
            links_of_a[b] = self.cannot_links[b][a] = links_of_a.get(b, 0) + 1
        elif (a < 0 and b < 0) or b in links_of_a:
            return False
        elif b < 0 or (a >= 0 and len(self.members[a]) < len(self.members[b])):
            self._merge_components(b, a)
        else:
            self._merge_components(a, b)
        return True

    def _merge_components(self, target: int, source: int) -> None:
        rows = self.members.pop(source)
        for row in rows:
            self.root[row] = target
        self.members[target] += rows
        target_links = self.cannot_links[target]
        for other, count in self.cannot_links.pop(source).items():
            other_links = self.cannot_links[other]
            del other_links[source]
            other_links[target] = target_links[other] = target_links.get(other, 0) + count


class Resolution:
    """A maximal consistent subset of `constraints`.

    Attributes
    ----------
    is_held : ndarray of bool
        False for each overruled constraint.
    graph : ConstraintGraph
        The closure of the held constraints.
    """

    def __init__(
        self, constraints: Constraints, graph: ConstraintGraph, overruled: list[int]
    ) -> None:
        self.constraints = constraints
        self.graph = graph
        self._overruled = overruled
        self.is_held = np.ones(len(constraints), bool)
        self.is_held[overruled] = False

    @classmethod
    def from_order(cls, constraints: Constraints, order: np.ndarray) -> Self:
        """Add the constraints in the `order` of their indices, and overrule those that conflict."""
        graph, edges = ConstraintGraph(), constraints.edges
        overruled = [index for index in order.tolist() if not graph.add_constraint(*edges[index])]
        return cls(constraints, graph, sorted(overruled))

    @property
    def overruled_ids(self) -> list[int]:
        return self.constraints.record_ids[self._overruled].tolist()

    def find_conflicts(self) -> list[list[int]]:
        """Return, for each overruled constraint, the record ids of a set that cannot all hold."""
        return [self.constraints.record_ids[cycle].tolist() for cycle in self.cycles.values()]

    @cached_property
    def cycles(self) -> dict[int, list[int]]:
        """For each overruled constraint, itself and held ones that contradict it, as indices."""
        if not self._overruled:
            return {}
        edges, root = self.constraints.edges, self.graph.root
        held = np.flatnonzero(self.is_held).tolist()
        forest = _SpanningForest(edges, held, self.graph)
        newest_cannot_link = {
            (root[edges[i][0]], root[edges[i][1]]): i for i in held if not edges[i][2]
        }
        cycles = {}
        for index in self._overruled:
            a, b, is_must_link = edges[index]
            roots = root[a], root[b]
            bridge = max(newest_cannot_link.get(key, -1) for key in (roots, roots[::-1]))
            if not is_must_link:
                cycle = forest.find_path(a, b)
            elif bridge < 0:  # The rows are assigned to different groups.
                cycle = forest.find_path(a, roots[0]) + forest.find_path(b, roots[1])
            else:
                x, y, _ = edges[bridge]
                x, y = (x, y) if root[x] == roots[0] else (y, x)
                cycle = [bridge, *forest.find_path(a, x), *forest.find_path(b, y)]
            cycles[index] = sorted([index, *cycle])
        return cycles


class _SpanningForest:
    """A breadth-first tree of the held must-links in each component."""

    def __init__(
        self, edges: list[tuple[int, int, bool]], held: list[int], graph: ConstraintGraph
    ) -> None:
        self._adjacent = defaultdict(list)
        for index in reversed(held):  # Of parallel constraints, the tree takes the newest.
            a, b, is_must_link = edges[index]
            if is_must_link:
                self._adjacent[a].append((b, index))
                self._adjacent[b].append((a, index))
        self._root = graph.root
        self._parents: dict[int, tuple[int, int, int]] = {}  # (depth, parent, constraint)

    def find_path(self, a: int, b: int) -> list[int]:
        """Return the constraints on the path between two nodes of one component."""
        if a not in self._parents:
            self._build_tree(self._root[a])
        path = []
        while a != b:
            if self._parents[a][0] < self._parents[b][0]:
                a, b = b, a
            _, a, index = self._parents[a]
            path.append(index)
        return path

    def _build_tree(self, root: int) -> None:
        self._parents[root] = (0, root, -1)
        queue = [root]
        for node in queue:
            depth = self._parents[node][0] + 1
            for neighbor, index in self._adjacent[node]:
                if neighbor not in self._parents:
                    self._parents[neighbor] = (depth, node, index)
                    queue.append(neighbor)


def resolve_conflicts(
    constraints: Constraints,
    get_plausibility: Callable[[], np.ndarray] | None = None,
    steps: np.ndarray | None = None,
) -> Resolution:
    """Overrule constraints until the rest are consistent.

    In a conflict the newest constraint holds, and the least plausible of the others is overruled.
    Each pass adds the constraints in order of priority, in near-linear time. A constraint that was
    overruled although it is the newest of its conflict gets top priority in the next pass.

    Parameters
    ----------
    constraints : Constraints
    get_plausibility : callable, optional
        Returns a value in (0, 1] for each constraint. It is called only if there is a conflict.
        Of equally plausible constraints, the oldest is overruled.
    steps : ndarray of int, optional
        The edit that made each constraint. Those of one edit are equally new, so they hold
        together. By default, each constraint is an edit of its own.
    """
    count, graph = len(constraints), ConstraintGraph()
    if all(graph.add_constraint(*edge) for edge in constraints.edges):
        return Resolution(constraints, graph, [])
    plausibility = get_plausibility() if get_plausibility else np.ones(count)
    steps = np.arange(count) if steps is None else steps
    is_tested, is_promoted = np.zeros(count, bool), steps == steps[-1]
    for _ in range(max(MAX_RESOLUTION_WORK // count, 1)):
        priority = np.where(is_promoted, 2, plausibility * TESTED_ROW_FACTOR**is_tested)
        resolution = Resolution.from_order(constraints, np.argsort(priority, kind="stable")[::-1])
        if 2 * count > MAX_RESOLUTION_WORK:
            break
        flag_count = is_tested.sum() + is_promoted.sum()
        for index, (*older, newest) in resolution.cycles.items():
            is_promoted[index] |= steps[index] == steps[newest]
            tested_row = constraints.edges[newest][0]
            is_tested[[i for i in older if tested_row in constraints.edges[i][:2]]] = True
        if flag_count == is_tested.sum() + is_promoted.sum():
            break
    return resolution


def link_duplicate_rows(
    graph: ConstraintGraph, duplicates: Iterable[tuple[int, int]]
) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    """Must-link equal rows wherever no answer separates them.

    `duplicates` pairs rows with the first row that equals each. Returns the pairs that were linked,
    and those that stay separate.
    """
    linked, separated = [], []
    representatives: dict[int, list[int]] = {}
    for row, first_row in duplicates:
        candidates = representatives.setdefault(first_row, [first_row])
        partner = next((x for x in candidates if graph.add_constraint(row, x, True)), None)
        if partner is None:
            candidates.append(row)
            separated.append((first_row, row))
        else:
            linked.append((row, partner))
    return linked, separated
