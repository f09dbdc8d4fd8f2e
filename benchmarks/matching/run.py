"""Measure de-duplication and linking, with one setting for all sets, beside dedupe and Splink.

python -m benchmarks.matching.run --data DIRECTORY --peer-python PYTHON
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import nearkin as nk
from benchmarks.common.timing import (
    create_parser,
    describe_hardware,
    format_markdown_table,
    publish_block,
)
from benchmarks.matching.datasets import ALL_SETS, SMALL_SETS, generate_people, load_records
from benchmarks.matching.scoring import score_entities

CHECKPOINTS = (0, 20, 25, 50, 100)
NOISY_ANSWER_COUNT = 50
ERROR_RATE = 0.05
NOISE_SEEDS = (0, 1, 2)
FIRST_QUESTION_SCRIPT = """
import sys, nearkin
from nearkin.files.reading import read
nearkin.Matcher.create(sys.argv[2], read(sys.argv[1]).table).question()
"""


def get_first_count(records):
    return len(records.tables[0]) if len(records.tables) == 2 else None


def answer_question(matcher, records, is_wrong=False):
    """Answer the next question from the true entities."""
    if (pair := matcher.question()) is not None:
        a, b = pair
        is_same = records.entities[a] == records.entities[b + (get_first_count(records) or 0)]
        matcher.answer(a, b, "same" if is_same != is_wrong else "different")


def score_matcher(matcher, records):
    return score_entities(matcher.get_entity_ids(), records.entities, get_first_count(records))


class PeerRunner:
    """Runs `peers.py`. With `cache_directory`, a result for a public set is computed once."""

    def __init__(self, python, cache_directory):
        self.python, self.cache_directory = python, cache_directory

    def run_on_set(self, peer, name, records):
        cache = self.cache_directory and self.cache_directory / f"{peer}-{name}.json"
        if cache and cache.exists() and cache.stat().st_size:
            return json.loads(cache.read_text())
        if self.python is None:
            return {}
        with TemporaryDirectory() as directory:
            result = self.run_on_file(peer, name, write_records(records, directory), records)
        if cache:
            cache.write_text(json.dumps(result))
        return result

    def run_on_file(self, peer, name, path, records):
        np.save(entities_path := path.with_suffix(".npy"), records.entities)
        script = Path(__file__).with_name("peers.py").resolve()
        arguments = [script, peer, name, path, entities_path, get_first_count(records) or 0]
        output = subprocess.check_output([self.python, *map(str, arguments)], cwd=path.parent)
        return json.loads(output.splitlines()[-1])


def write_records(records, directory):
    path = Path(directory) / "records.csv"
    pd.concat(records.tables).to_csv(path, index=False)
    return path


def format_score(value):
    return "" if value is None or np.isnan(value) else f"{value:.3f}"


def measure_accuracy(arguments, peers):
    """Return the tables of F1 and of the quality estimate."""
    scores, estimate_rows = {}, []
    for name in ALL_SETS:
        records = load_records(arguments.data, name, arguments.seed)
        matcher, curve = nk.Matcher(*records.tables), []
        for answer_count in range(CHECKPOINTS[-1] + 1):
            if answer_count:
                answer_question(matcher, records)
            if answer_count in CHECKPOINTS:
                curve.append(score_matcher(matcher, records).f1)
        estimate_rows.append([f"`{name}`", *describe_estimate(matcher, records)])
        noisy = [measure_noisy_f1(matcher, records, seed) for seed in NOISE_SEEDS]
        splink = peers.run_on_set("splink", name, records)
        dedupe = peers.run_on_set("dedupe", name, records) if name in SMALL_SETS else {}
        peer_scores = [splink.get("f1"), splink.get("best_f1"), dedupe.get("f1")]
        scores[f"`{name}`"] = np.array([*curve, np.mean(noisy), *peer_scores], float)
        print(name, scores[f"`{name}`"].round(3), file=sys.stderr)
    scores["mean of the first six"] = np.mean([scores[f"`{name}`"] for name in SMALL_SETS], axis=0)
    header = ["set", "no answers", *map(str, CHECKPOINTS[1:])]
    header += [f"{NOISY_ANSWER_COUNT}, {ERROR_RATE:.0%} wrong", "Splink", "Splink, best threshold"]
    rows = [[name, *map(format_score, values)] for name, values in scores.items()]
    return {
        "matching-accuracy": format_markdown_table([*header, "dedupe, 100 answers"], rows),
        "matching-estimates": format_markdown_table(
            ["set", "true precision", "interval", "true recall", "interval", "blocking recall"],
            estimate_rows,
        ),
    }


def describe_estimate(matcher, records):
    actual, quality = score_matcher(matcher, records), matcher.estimate_quality()
    cells = []
    for value, (low, high) in (
        (actual.precision, quality.precision_interval),
        (actual.recall, quality.recall_interval),
    ):
        cells += [f"{value:.3f}", f"{low:.2f} to {high:.2f}{'' if low <= value <= high else ' ✗'}"]
    model, first_count = matcher.result.fit.model, get_first_count(records)
    left, right = list_true_pairs(records.entities, first_count)
    is_proposed = (model.find_pairs(left, right) >= 0) | np.equal(
        *model.nodes.indices[np.array([left, right])]
    )
    return [*cells, f"{is_proposed.mean():.3f}"]


def list_true_pairs(entities, first_count):
    rows = pd.DataFrame({"entity": entities, "row": np.arange(len(entities))})
    left, right = rows.merge(rows, on="entity")[["row_x", "row_y"]].to_numpy().T
    is_pair = left < right if first_count is None else (left < first_count) & (right >= first_count)
    return left[is_pair], right[is_pair]


def measure_noisy_f1(matcher, records, seed):
    """Withdraw all answers, and return F1 after answers of which each may be wrong."""
    matcher.withdraw(*(answer.id for answer in matcher.answers))
    for is_wrong in np.random.default_rng(seed).random(NOISY_ANSWER_COUNT) < ERROR_RATE:
        answer_question(matcher, records, is_wrong)
    return score_matcher(matcher, records).f1


def run_process(arguments):
    """Return the wall time in seconds and the peak memory in GB of a Python process."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed with wait status {status}")
    return time.perf_counter() - started, usage.ru_maxrss / 2**20


def measure_latency(arguments, _):
    """Time a new process to its first question, and each answer to the next question."""
    amazon, dblp = (load_records(arguments.data, name) for name in ("amazon_google", "dblp_acm"))
    texts = pd.concat([*amazon.tables, *dblp.tables]).fillna("")
    text_entities = np.concatenate([amazon.entities, dblp.entities + len(amazon.entities)])
    cases = {
        "10,000 people": generate_people(arguments.data, 10_000),
        f"{len(texts):,} products and papers in one table": type(amazon)([texts], text_entities),
        "100,000 people": generate_people(arguments.data, 100_000),
    }
    rows = []
    for label, records in cases.items():
        with TemporaryDirectory() as directory:
            path = write_records(records, directory)
            lesson_path = path.with_suffix(".lesson")
            first_seconds = run_process(["-c", FIRST_QUESTION_SCRIPT, path, lesson_path])[0]
            with nk.Matcher.open(lesson_path) as matcher:
                matcher.question()
                times = []
                for _ in range(CHECKPOINTS[-1]):
                    started = time.perf_counter()
                    answer_question(matcher, records)
                    matcher.question()
                    times.append(1000 * (time.perf_counter() - started))
        rows.append(
            [label, f"{first_seconds:.1f} s", f"{np.median(times):.0f} ms", f"{max(times):.0f} ms"]
        )
    header = ["records", "first question", "next question, median", "slowest of 100"]
    return {"matching-latency": format_markdown_table(header, rows)}


def measure_million(arguments, peers):
    """Return the time, memory and F1 from a CSV file to its entities."""
    records = generate_people(arguments.data, 1_000_000)
    with TemporaryDirectory() as directory:
        path = write_records(records, directory)
        output = path.with_name("entities.csv")
        seconds, gigabytes = run_process(["-m", "nearkin", "match", path, "-o", output])
        entity_ids = pd.read_csv(output, usecols=["entity"])["entity"].to_numpy()
        results = [
            ("`nearkin match`", seconds, gigabytes, score_entities(entity_ids, records.entities).f1)
        ]
        if peers.python is not None:
            splink = peers.run_on_file("splink", "historical", path, records)
            results.append(
                ("Splink", splink["seconds"], splink["peak_gigabytes"], splink["best_f1"])
            )
    rows = [
        [name, f"{time:.1f} s", f"{memory:.1f} GB", f"{f1:.3f}"]
        for name, time, memory, f1 in results
    ]
    return {"matching-million": format_markdown_table(["", "time", "peak memory", "F1"], rows)}


CASES = {"accuracy": measure_accuracy, "latency": measure_latency, "million": measure_million}


def main():
    parser = create_parser(__doc__, CASES)
    parser.add_argument("--peer-python", help="an interpreter that has the peers; see peers.py")
    parser.add_argument("--peer-cache", type=Path, help="a directory that keeps the peers' results")
    parser.add_argument("--seed", type=int, default=0, help="shuffles the rows of the public sets")
    arguments = parser.parse_args()
    peers = PeerRunner(arguments.peer_python, arguments.peer_cache)
    nk.Matcher(*generate_people(arguments.data, 1000).tables).get_matches()  # Compiles the kernels.
    for case in arguments.only:
        for name, table in CASES[case](arguments, peers).items():
            text = table if case == "accuracy" else f"{table}\n\n{describe_hardware()}."
            print(text, end="\n\n", flush=True)
            if arguments.publish:
                publish_block("matching.md", name, text)


if __name__ == "__main__":
    main()
