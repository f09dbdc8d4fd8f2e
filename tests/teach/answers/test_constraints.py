import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.teach.answers.constraints import (
    ConstraintGraph,
    Constraints,
    get_group_node,
    resolve_conflicts,
)

rows = st.integers(0, 7)
pair_links = st.tuples(rows, rows, st.sampled_from(["same", "different", "unsure"]))
assignments = st.tuples(rows, st.integers(0, 2).map(get_group_node), st.just("same"))


def is_consistent(links):
    """Check by the transitive closure of a dense matrix, whose last three nodes are the groups."""
    is_linked = np.eye(11, dtype=bool)
    for a, b, verdict in links:
        is_linked[a, b] = is_linked[b, a] = is_linked[a, b] or verdict == "same"
    is_linked = np.linalg.matrix_power(is_linked, 11)
    has_distinct_groups = is_linked[8:, 8:].sum() == 3
    return has_distinct_groups and not any(is_linked[a, b] for a, b, x in links if x == "different")


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(pair_links.filter(lambda x: x[0] != x[1]) | assignments, max_size=20), st.randoms())
def test_resolution_is_maximal_and_the_newest_of_each_conflict_holds(links, random):
    constraints = Constraints.from_links(links)
    plausibility = np.array([random.uniform(0.01, 1) for _ in range(len(constraints))])
    resolution = resolve_conflicts(constraints, lambda: plausibility)
    held = [links[index] for index in constraints.record_ids[resolution.is_held]]
    assert is_consistent(held)
    for index, conflict in zip(resolution.overruled_ids, resolution.find_conflicts(), strict=True):
        assert not is_consistent([*held, links[index]])
        assert not is_consistent([links[each] for each in conflict])
        assert index in conflict[:-1]


def test_least_plausible_older_constraint_is_overruled():
    links = [(0, 1, "same"), (1, 2, "same"), (2, 3, "same"), (9, 8, "unsure"), (3, 0, "different")]
    constraints = Constraints.from_links(links, record_ids=[10, 11, 12, 13, 14])
    resolution = resolve_conflicts(constraints, lambda: np.array([0.9, 0.1, 0.9, 0.01]))
    assert resolution.overruled_ids == [11]
    assert resolution.find_conflicts() == [[10, 11, 12, 14]]


def test_rows_of_different_groups_are_implicitly_cannot_linked():
    graph = ConstraintGraph()
    for row in range(3):
        assert graph.add_constraint(row, get_group_node(row % 2), True)
    assert (graph.get_implied_link(0, 1), graph.get_implied_link(0, 2)) == (False, True)
    assert graph.get_implied_link(0, 5) is None
    assert not graph.add_constraint(0, 1, True)
