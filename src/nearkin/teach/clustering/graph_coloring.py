"""Gives each must-link component its likeliest group such that every cannot-link holds.

This is graph colouring: components are nodes, cannot-links are edges, and groups are colours.
"""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

# Colouring is NP-hard. When backtracking has visited this many nodes, one more colour is used.
MAX_BACKTRACK_WORK = 200_000

type Adjacency = Mapping[int, Collection[int]]


def assign_colors(
    adjacency: Adjacency,
    scores: dict[int, np.ndarray],
    color_count: int,
    fixed_colors: dict[int, int],
) -> dict[int, int]:
    """Return a colour for each node, preferring high `scores`.

    Colours from `color_count` up are used only if no colouring is found without them. The nodes of
    `fixed_colors` keep theirs, which must all differ.
    """
    free_nodes = [node for node in scores if node not in fixed_colors]
    if not free_nodes:
        return fixed_colors
    best_two = np.sort([scores[node] for node in free_nodes], axis=1)[:, -2:]
    order = [free_nodes[i] for i in np.argsort(-np.ptp(best_two, axis=1), kind="stable")]
    colors = _color_greedily(adjacency, scores, order, dict(fixed_colors), color_count)
    if len(colors) == len(scores):
        return colors
    from scipy.optimize import linear_sum_assignment

    # As a clique, the fixed nodes get different colours, which the matching below renames.
    adjacency = {
        node: {*neighbors, *fixed_colors} - {node} if node in fixed_colors else neighbors
        for node, neighbors in adjacency.items()
    }
    used_count, core_colors, peeled = _find_coloring(adjacency, color_count, fixed_colors)
    padding = np.full(used_count - color_count, min(map(np.min, scores.values())) - 1)
    scores = {node: np.concatenate([each, padding]) for node, each in scores.items()}
    totals = np.zeros((used_count, used_count))
    for node, color in core_colors.items():
        totals[color] += scores[node]
    bonus = 1 + 2 * np.abs(totals).sum()
    for node, color in fixed_colors.items():
        totals[core_colors[node], color] += bonus
    renamed = linear_sum_assignment(totals, maximize=True)[1]
    colors = {node: int(renamed[color]) for node, color in core_colors.items()}
    colors = _color_greedily(adjacency, scores, peeled[::-1], colors, used_count)
    # The search looked only for a valid colouring; now let each node move to a likelier colour.
    return _color_greedily(adjacency, scores, order * 2, colors, used_count)


def _find_coloring(
    adjacency: Adjacency, color_count: int, kept_nodes: Collection[int]
) -> tuple[int, dict[int, int], list[int]]:
    """Return the number of colours needed, the colours of the core, and the peeled nodes."""
    while True:
        core, peeled = _peel_nodes(adjacency, color_count, kept_nodes)
        colors = _run_dsatur(core, color_count)
        if colors is not None:
            return color_count, colors, peeled
        color_count += 1


def _color_greedily(
    adjacency: Adjacency,
    scores: dict[int, np.ndarray],
    order: list[int],
    colors: dict[int, int],
    color_count: int,
) -> dict[int, int]:
    for node in order:
        taken = {colors[other] for other in adjacency[node] if other in colors}
        if len(taken) < color_count:
            allowed = scores[node].copy()
            allowed[list(taken)] = -np.inf
            colors[node] = int(allowed.argmax())
    return colors


def _peel_nodes(
    adjacency: Adjacency, color_count: int, kept_nodes: Collection[int]
) -> tuple[Adjacency, list[int]]:
    """Repeatedly remove nodes of degree below `color_count`, for which a colour always remains."""
    core = {node: set(neighbors) for node, neighbors in adjacency.items()}
    peeled = [node for node in core if len(core[node]) < color_count and node not in kept_nodes]
    for node in peeled:
        for neighbor in core.pop(node):
            core[neighbor].remove(node)
            if len(core[neighbor]) == color_count - 1 and neighbor not in kept_nodes:
                peeled.append(neighbor)
    return core, peeled


def _run_dsatur(adjacency: Adjacency, color_count: int) -> dict[int, int] | None:
    """Colour by backtracking, the most constrained node first (Brélaz's DSATUR)."""
    colors: dict[int, int] = {}
    neighbor_colors: dict[int, Counter[int]] = {node: Counter() for node in adjacency}
    stack: list[tuple[int, list[int]]] = []
    remaining_steps = MAX_BACKTRACK_WORK // max(len(adjacency), 1) + 1
    while len(colors) < len(adjacency):
        uncolored = (node for node in adjacency if node not in colors)
        node = max(uncolored, key=lambda each: (len(neighbor_colors[each]), len(adjacency[each])))
        # Unused colours are interchangeable, so only one of them is tried.
        usable_count = min(color_count, max(colors.values(), default=-1) + 2)
        options = [
            each for each in reversed(range(usable_count)) if each not in neighbor_colors[node]
        ]
        while not options:
            remaining_steps -= 1
            if not stack or not remaining_steps:
                return None
            node, options = stack.pop()
            color = colors.pop(node)
            for neighbor in adjacency[node]:
                neighbor_colors[neighbor][color] -= 1
                if not neighbor_colors[neighbor][color]:
                    del neighbor_colors[neighbor][color]
        colors[node] = options.pop()
        stack.append((node, options))
        for neighbor in adjacency[node]:
            neighbor_colors[neighbor][colors[node]] += 1
    return colors
