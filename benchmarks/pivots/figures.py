"""Redraw the paper's two figures with all five methods, and plot the distances saved."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter
from threadpoolctl import threadpool_limits

import nearkin as nk
from benchmarks.common import datasets
from benchmarks.common.timing import (
    DOCS_DIRECTORY,
    create_parser,
    describe_hardware,
    format_markdown_table,
    measure_best_time,
    publish_block,
)
from nearkin.pivots import METHODS
from nearkin.spaces import create_space

SIZES = [1000, 2000, 4000, 6000, 10_000]
COUNTS = [1, 2, 4, 8, 16, 32]
QUERIES = 200
RANDOM_DRAWS = 5

select_pivots = partial(nk.select_pivots, threads=1)


def time_each_pivot(rows, metric, _):
    """The paper's figure 1."""
    runs = {
        method: [select_pivots(rows[:1000], 10, metric, method=method) for _ in range(3)]
        for method in METHODS
    }
    assert len({tuple(run.ids) for repeats in runs.values() for run in repeats}) == 1
    return {
        method: dict(enumerate(np.min([run.seconds for run in repeats], axis=0), 1))
        for method, repeats in runs.items()
    }


def time_by_item_count(rows, metric, timeout):
    """The paper's figure 2. A method that exceeds `timeout` is left out of the larger sizes."""
    lines, chosen = {method: {} for method in METHODS}, {}
    for method, line in lines.items():
        for n in SIZES:
            line[n], pivots = measure_best_time(
                partial(select_pivots, rows[:n], 3, metric, method=method), time_budget=0.5
            )
            assert chosen.setdefault(n, pivots.ids.tolist()) == pivots.ids.tolist()
            if line[n] > timeout:
                break
    return lines


def select_farthest_first(space, count):
    ids, nearest = [0], np.inf
    while len(ids) < count:
        nearest = np.minimum(
            nearest, space.take_rows(np.array(ids[-1:])).compute_distance_matrix(space)[0]
        )
        ids.append(int(nearest.argmax()))
    return ids


def count_query_distances(rows, metric, _):
    """Distances count_distances for a held-out range query, those to the pivots included."""
    rng = np.random.default_rng(0)
    order = rng.permutation(SIZES[-1])
    queries, items = rows[order[:QUERIES]], rows[order[QUERIES:]]
    plain = nk.Index(items, metric, threads=1)
    radii = plain.nearest(queries, k=10).distances[:, -1]
    expected_ids = plain.within(queries, radii).ids
    max_count = COUNTS[-1]

    def count_distances(pivots):
        index = nk.Index(items, metric, pivots=pivots, threads=1)
        assert np.array_equal(index.within(queries, radii).ids, expected_ids)
        return index.stats.computed / QUERIES

    choices = {
        "random": [rng.permutation(items.shape[0])[:max_count] for _ in range(RANDOM_DRAWS)],
        "farthest-first": [select_farthest_first(create_space(items, metric), max_count)],
        "greedy": [select_pivots(items, max_count, metric).ids],
    }
    return {
        name: {count: np.mean([count_distances(ids[:count]) for ids in draws]) for count in COUNTS}
        for name, draws in choices.items()
    }


# For each figure: what measures it, its axes' labels, and the ticks along the bottom.
FIGURES = {
    "each": (time_each_pivot, "pivot", "seconds for that pivot, N = 1,000", range(1, 11)),
    "growth": (time_by_item_count, "items, N", "seconds for the first 3 pivots", SIZES),
    "calls": (count_query_distances, "pivots", "distances for a range query", COUNTS),
}


def draw_figure(name, panels, path):
    _, x_label, y_label, ticks = FIGURES[name]
    figure = Figure(figsize=(11, 3.7), layout="constrained")
    plots = figure.subplots(1, len(panels), sharey=True)
    for plot, (title, lines) in zip(plots, panels.items(), strict=True):
        for (label, line), marker in zip(lines.items(), "s^vDo", strict=False):
            style = {"color": "black", "linewidth": 2} if label in ("race", "greedy") else {}
            plot.plot(
                list(line), list(line.values()), marker=marker, markersize=4, label=label, **style
            )
        plot.set(title=title, xlabel=x_label, xscale="linear" if name == "each" else "log")
        plot.set(ylim=(0, SIZES[-1])) if name == "calls" else plot.set(yscale="log")
        plot.set_xticks(ticks)
        plot.xaxis.set(
            major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter()
        )
        plot.tick_params(labelsize=8)
        plot.grid(alpha=0.3)
    plots[0].set_ylabel(y_label)
    figure.legend(*plots[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def format_summary(name, panels):
    """Return the figure's right-hand edge as a table."""
    heading, cell = {
        "each": ("seconds for all 10 pivots", lambda line: f"{sum(line.values()):.3f}"),
        "growth": (
            "seconds at the largest N run",
            lambda line: f"{line[max(line)]:.2f} at {max(line):,}",
        ),
        "calls": (f"distances with {COUNTS[-1]} pivots", lambda line: f"{line[max(line)]:,.0f}"),
    }[name]
    labels = next(iter(panels.values()))
    rows = [[title, *map(cell, lines.values())] for title, lines in panels.items()]
    table = format_markdown_table([heading, *labels], rows)
    return table if name == "calls" else f"{table}\n\nOne core of {describe_hardware()}."


def main():
    parser = create_parser(__doc__, FIGURES)
    parser.add_argument(
        "--timeout", type=float, default=1, help="seconds past which a method gets no larger size"
    )
    arguments = parser.parse_args()
    movies = datasets.load_movie_ratings(arguments.data)
    # A film rated only 0 is a zero vector, which has no cosine.
    movies = movies[np.flatnonzero(movies.sum(axis=1))]
    sets = {
        "MNIST, Euclidean": (datasets.load_mnist(arguments.data), "euclidean"),
        "MovieTweetings, Euclidean": (movies, "euclidean"),
        "MovieTweetings, cosine": (movies, "cosine"),
    }
    output_directory = DOCS_DIRECTORY / "images" if arguments.publish else Path(tempfile.mkdtemp())
    # Pivots prune little on the paper's kinds of data, so show one where they prune much, too.
    extra_cases = {
        "calls": {"Fashion-MNIST, Manhattan": (datasets.load_fashion_mnist(), "manhattan")}
    }
    for name in arguments.only:
        cases = sets | extra_cases.get(name, {})
        with threadpool_limits(1):
            measure = FIGURES[name][0]
            panels = {title: measure(*case, arguments.timeout) for title, case in cases.items()}
        path = output_directory / f"pivots-{name}.png"
        draw_figure(name, panels, path)
        print(format_summary(name, panels), path, sep="\n", end="\n\n", flush=True)
        if arguments.publish:
            publish_block("pivots.md", f"pivots-{name}", format_summary(name, panels))


if __name__ == "__main__":
    main()
