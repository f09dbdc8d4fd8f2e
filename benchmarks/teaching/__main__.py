"""How well a simulated person's answers teach a grouping, beside COBRAS, ITML and LEGO."""

import json
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

import nearkin as nk
from benchmarks.common.timing import (
    DOCS_DIRECTORY,
    create_parser,
    format_markdown_table,
    publish_block,
)
from benchmarks.teaching.simulation import SEEDS, Scenario, score_lessons, simulate_answers
from benchmarks.teaching.tasks import HELD_OUT_TASKS, SMALL_TASKS, TEXT_TASKS, load_task

PAGE = "teaching-method.md"

TEXT_CHECKPOINTS = (0, 25, 50, 100, 200)
# On the small tasks nearkin gets a quarter of the peers' answers.
SMALL_CHECKPOINTS = (0, 25, 50, 100)
PEER_CHECKPOINTS = (25, 50, 100, 200, 400)

PAIRS, GROUPS = Scenario("pairs"), Scenario("groups")
VARIANTS = {
    "nearkin, not told k": Scenario(is_count_given=False),
    "nearkin, 5% wrong answers": Scenario(error_rate=0.05),
}
EXTERNAL_PEERS = {
    "COBRAS (not told k)": ("cobras", 0.0),
    "COBRAS, 5% wrong answers": ("cobras", 0.05),
    "ITML, random pairs": ("itml", 0.0),
}
LEGO_SCENARIOS = {
    "LEGO, random pairs": Scenario("random pairs", "lego"),
    "LEGO, close pairs": Scenario("pairs", "lego"),
}


@cache
def score_task(data_directory, task, scenario, checkpoints=None):
    checkpoints = checkpoints or (TEXT_CHECKPOINTS if task in TEXT_TASKS else SMALL_CHECKPOINTS)
    return score_lessons(*load_task(data_directory, task), checkpoints, scenario)


def score_external_peer(options, task, peer, error_rate):
    rows, truth = load_task(options.data, task)
    with tempfile.TemporaryDirectory() as directory:
        np.savez(task_path := Path(directory) / "task.npz", X=rows, y=truth)
        script = Path(__file__).with_name("peers.py")
        command = [
            options.peers,
            script,
            task_path,
            peer,
            len(SEEDS),
            error_rate,
            *PEER_CHECKPOINTS,
        ]
        return np.mean(json.loads(subprocess.check_output(list(map(str, command)))), axis=0)


def format_scores(header, scores_by_name):
    rows = [[name, *(f"{x:.3f}" for x in scores)] for name, scores in scores_by_name.items()]
    return format_markdown_table(header, rows)


def report_tasks(options, tasks, checkpoints):
    """Tabulate each task's ARI by pair answers, then by group answers."""
    scores = {
        task: [
            *score_task(options.data, task, PAIRS)[0],
            *score_task(options.data, task, GROUPS)[0, 1:],
        ]
        for task in tasks
    }
    scores["**mean**"] = np.mean(list(scores.values()), axis=0)
    first, *later = checkpoints[1:]
    header = ["task", "start", f"pairs: {first}", *later, f"groups: {first}", *later]
    return format_scores(header, scores)


def report_variants(options):
    scores = {
        name: np.mean([score_task(options.data, task, scenario)[0] for task in SMALL_TASKS], axis=0)
        for name, scenario in {"nearkin": PAIRS, **VARIANTS}.items()
    }
    return format_scores(["pair answers", *SMALL_CHECKPOINTS], scores)


def report_calibration(options):
    tasks = [*SMALL_TASKS, *TEXT_TASKS]
    scores = {
        scenario.answer_kind: np.mean(
            [
                score_task(options.data, task, scenario)[1, : len(SMALL_CHECKPOINTS)]
                for task in tasks
            ],
            axis=0,
        )
        for scenario in (PAIRS, GROUPS)
    }
    return format_scores(["answers", *SMALL_CHECKPOINTS], scores)


def report_held_out(options):
    scores = {}
    for task in HELD_OUT_TASKS:
        rand_indices, calibration_errors = score_task(options.data, task, PAIRS)
        scores[task] = [*rand_indices, calibration_errors.mean()]
    scores["**mean**"] = np.mean(list(scores.values()), axis=0)
    return format_scores(["task", "start", *SMALL_CHECKPOINTS[1:], "calibration error"], scores)


def report_peers(options):
    scores = {
        name: np.mean([score_external_peer(options, task, *peer) for task in SMALL_TASKS], axis=0)
        for name, peer in EXTERNAL_PEERS.items()
    }
    for name, scenario in LEGO_SCENARIOS.items():
        curves = [score_task(options.data, x, scenario, PEER_CHECKPOINTS)[0] for x in SMALL_TASKS]
        scores[name] = np.mean(curves, axis=0)
    return format_scores(["pair answers", *PEER_CHECKPOINTS], scores)


def report_held_out_peer(options):
    scores = {
        task: score_external_peer(options, task, "cobras", 0.0)[1::2] for task in HELD_OUT_TASKS
    }
    scores["**mean**"] = np.mean(list(scores.values()), axis=0)
    return format_scores(["task", "COBRAS, 50", "200"], scores)


def report_search(options):
    """Search with a fifth of each task's rows as queries, after 50 answers on the others."""
    scores = {"Euclidean": [], "LEGO, random pairs": [], "nearkin": []}
    for task in SMALL_TASKS:
        rows, truth = load_task(options.data, task)
        for seed in SEEDS:
            is_query = np.arange(len(rows)) % 5 == seed  # The rows are shuffled already.
            items, item_truth, metrics = rows[~is_query], truth[~is_query], ["euclidean"]
            for scenario in (LEGO_SCENARIOS["LEGO, random pairs"], PAIRS):
                lesson = nk.Lesson(items, len(set(truth)), method=scenario.method, seed=seed)
                metrics.append(
                    next(simulate_answers(lesson, item_truth, [50], seed, scenario)).distance()
                )
            for results, metric in zip(scores.values(), metrics, strict=True):
                ids = nk.Index(items, metric=metric).nearest(rows[is_query], k=len(items)).ids
                is_hit = item_truth[ids] == truth[is_query, None]
                precision = is_hit.cumsum(axis=1) / np.arange(1, len(items) + 1)
                average_precision = (precision * is_hit).sum(axis=1) / is_hit.sum(axis=1)
                results.append([average_precision.mean(), is_hit[:, :10].mean()])
    header = ["distance", "mean average precision", "precision of the 10 nearest"]
    return format_scores(header, {name: np.mean(each, axis=0) for name, each in scores.items()})


def count_renumbered_rows(before, after):
    """Count the rows whose group, by the best one-to-one matching, is the same but has a new id."""
    overlaps = np.zeros((max(before.max(), after.max()) + 1,) * 2, np.int64)
    np.add.at(overlaps, (before, after), 1)
    old_ids, new_ids = linear_sum_assignment(overlaps, maximize=True)
    return overlaps[old_ids, new_ids][old_ids != new_ids].sum()


def report_stability(options):
    """Edit a lesson of each task after 10 answers, and count what should not happen."""
    faults = np.zeros(4, np.int64)
    for task in (*SMALL_TASKS, *TEXT_TASKS):
        rows, truth = load_task(options.data, task)
        kept_count = len(rows) * 20 // 21
        for seed in SEEDS:
            lesson = nk.Lesson(rows[:kept_count], len(set(truth)), seed=seed)
            labels = next(simulate_answers(lesson, truth[:kept_count], [10], seed, PAIRS)).labels
            lesson.update_rows(rows)
            faults[0] += count_renumbered_rows(labels, lesson.labels[:kept_count])
            labels, confidence = lesson.labels, lesson.confidence
            lesson.clusters += 1
            faults[1] += count_renumbered_rows(labels, lesson.labels)
            unmerged, (target, source) = lesson.labels, [group.id for group in lesson.groups[:2]]
            lesson.merge_groups([target, source])
            faults[2] += np.count_nonzero(
                lesson.labels != np.where(unmerged == source, target, unmerged)
            )
            lesson.undo()
            lesson.undo()
            faults[3] += np.count_nonzero(
                (lesson.labels != labels) | (lesson.confidence != confidence)
            )
    descriptions = [
        "renumbered by appending 5% more rows",
        "renumbered by adding one group",
        "wrongly labelled after a merge",
        "not restored by undo",
    ]
    return format_markdown_table(["rows", "count"], zip(descriptions, faults, strict=True))


def read_published_table(name):
    """Return the checkpoints of a published table, and its scores by row name."""
    block = (DOCS_DIRECTORY / PAGE).read_text(encoding="utf-8").split(f"teaching-{name} -->")[1]
    lines = [line.strip("| ").split(" | ") for line in block.splitlines() if line.startswith("|")]
    (_, *checkpoints), _, *rows = lines
    return np.array(checkpoints, int), {name: np.array(scores, float) for name, *scores in rows}


def plot_published_curves(path):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(8, 4), layout="constrained").subplots()
    colors = {"nearkin": "#0072b2", "COBRAS": "#d55e00", "ITML": "#009e73", "LEGO": "#777777"}
    styles = {method: iter(["-", "--", ":"]) for method in colors}
    for checkpoints, curves in map(read_published_table, ("variants", "peers")):
        for name, scores in curves.items():
            method, is_shown = name.split()[0].rstrip(","), checkpoints > 0
            style = {"marker": ".", "color": colors[method], "label": name}
            axes.plot(checkpoints[is_shown], scores[is_shown], next(styles[method]), **style)
    axes.set(xscale="log", xlabel="simulated pair answers", ylabel="mean ARI on ten tasks")
    axes.set_xticks(PEER_CHECKPOINTS, map(str, PEER_CHECKPOINTS))
    axes.minorticks_off()
    axes.grid(alpha=0.2)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes.figure.savefig(path, dpi=130)


CASES = {
    "texts": lambda options: report_tasks(options, TEXT_TASKS, TEXT_CHECKPOINTS),
    "small": lambda options: report_tasks(options, SMALL_TASKS, SMALL_CHECKPOINTS),
    "calibration": report_calibration,
    "stability": report_stability,
    "search": report_search,
    "variants": report_variants,
    "held-out": report_held_out,
    "peers": report_peers,
    "held-out-peer": report_held_out_peer,
}
PEER_CASES = {"peers", "held-out-peer"}


def main():
    parser = create_parser(__doc__, CASES)
    parser.add_argument("--peers", help="a Python with cobras-ts and metric-learn; see " + PAGE)
    options = parser.parse_args()
    for case in options.only:
        if case in PEER_CASES and not options.peers:
            print(f"{case}: skipped, since it needs --peers\n")
            continue
        print(f"{case}\n{(table := CASES[case](options))}\n", flush=True)
        if options.publish:
            publish_block(PAGE, f"teaching-{case}", table)
    if options.publish and {"variants", "peers"} & set(options.only):
        plot_published_curves(DOCS_DIRECTORY / "images" / "teaching.png")


if __name__ == "__main__":
    main()
