"""Measure how well the command's default distances find true matches and true groups."""

import csv
import gzip
import re
import shutil
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score

from benchmarks.commands.process import parse_csv, run_nearkin, run_process
from benchmarks.common.timing import format_markdown_table, measure_best_time

TITLE_COLUMNS = {"abt_buy": "name", "amazon_google": "title", "dblp_acm": "title"}
# Each set with the columns to compare; None for all but the source.
RADIUS_CASES = [
    *TITLE_COLUMNS.items(),
    ("dblp_acm", None),
    ("fodors_zagats", None),
    ("febrl3", None),
]
RADIUS_FACTORS = np.linspace(0.5, 1.2, 29)

IMAGE_EDITS = {
    "resized": lambda image: image.resize((image.width // 2, image.height // 2)),
    "cropped": lambda image: image.crop(
        np.multiply(image.size * 2, (0.1, 0.1, 0.95, 0.95)).tolist()
    ),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.4),
}

# Runs `nearkin teach`, with a simulated user in place of the page. It prints the time at which the
# first question was ready. Arguments: the number of answers, a file of labels, then the command's.
TEACH_SCRIPT = """
import sys, time
import nearkin.web
from nearkin.cli.app import run_command

def answer_questions(lesson, **options):
    labels = open(sys.argv[2]).read().splitlines()
    question = lesson.question()
    print(time.time())
    for _ in range(int(sys.argv[1])):
        if question is None:
            break
        a, b = question
        lesson.answer(a, b, "same" if labels[a] == labels[b] else "different")
        question = lesson.question()

nearkin.web.serve = answer_questions
sys.exit(run_command(["teach", *sys.argv[3:]]))
"""


def load_records(data_directory, name):
    """Return a matching set's records, and its true pairs."""
    tables = []
    for file in ("records.csv.gz", "matches.csv.gz"):
        with gzip.open(data_directory / "matching" / name / file, "rt", newline="") as stream:
            tables.append(list(csv.DictReader(stream)))
    return tables[0], [(int(pair["left"]), int(pair["right"])) for pair in tables[1]]


def write_column(path, name, cells):
    with Path(path).open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([[name], *([cell] for cell in cells)])


def measure_titles(data_directory):
    """Search one source's titles for each matched title of the other, in both directions."""
    table_rows = []
    for name, column in TITLE_COLUMNS.items():
        records, pairs = load_records(data_directory, name)
        titles = np.array([record[column] for record in records], object)
        tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4)).fit_transform(titles)
        for queries, matches in (np.array(pairs).T, np.array(pairs).T[::-1]):
            query_source, item_source = records[queries[0]]["source"], records[matches[0]]["source"]
            items = np.flatnonzero([record["source"] == item_source for record in records])
            write_column("items.csv", column, titles[items])
            write_column("queries.csv", column, titles[queries])
            hits = parse_csv(run_nearkin("search items.csv --queries queries.csv -k 1"))
            nearest = items[[int(hit["id"]) for hit in hits]]
            peer_nearest = items[(tfidf[queries] @ tfidf[items].T).toarray().argmax(axis=1)]
            accuracies = [f"{np.mean(ids == matches):.3f}" for ids in (nearest, peer_nearest)]
            table_rows.append((f"{query_source} in {item_source}", *accuracies))
    return format_markdown_table(["Titles searched", "nearkin", "scikit-learn"], table_rows)


def measure_radius(data_directory):
    """Compare the F1 score at the suggested radius with the best one near it."""
    table_rows = []
    for name, column in RADIUS_CASES:
        records, pairs = load_records(data_directory, name)
        options = "--ignore source" if "source" in records[0] else ""
        line = f"pairs {f'--columns {column}' if column else options}"
        path = data_directory / "matching" / name / "records.csv.gz"
        radius = float(re.search(r"Suggested: --radius (\S+)", run_nearkin(line, path))[1])
        found = parse_csv(run_nearkin(f"{line} --radius {radius * RADIUS_FACTORS[-1]}", path))
        true_pairs = {tuple(sorted(pair)) for pair in pairs}
        is_true = np.array([(int(p["left"]), int(p["right"])) in true_pairs for p in found])
        distances = np.array([float(pair["distance"]) for pair in found])
        is_inside = distances <= radius * np.append(1, RADIUS_FACTORS)[:, None]
        scores = 2 * (is_inside & is_true).sum(axis=1) / (is_inside.sum(axis=1) + len(pairs))
        label = f"{name}, {f'`{column}`' if column else 'all columns'}"
        table_rows.append((label, radius, f"{scores[0]:.2f}", f"{scores.max():.2f}"))
    return format_markdown_table(["Records", "Suggested radius", "F1", "Best F1"], table_rows)


def run_lesson(path, labels, answer_count, options):
    """Start a new lesson; return the seconds to its first question, and its final ARI."""
    Path("labels.txt").write_text("\n".join(labels))
    Path("run.lesson").unlink(missing_ok=True)
    arguments = [answer_count, "labels.txt", path, "--lesson", "run.lesson", *options.split()]
    started = time.time()
    seconds = (
        float(run_process([sys.executable, "-c", TEACH_SCRIPT, *map(str, arguments)])) - started
    )
    groups = [row["group"] for row in parse_csv(run_nearkin("export run.lesson"))]
    return seconds, adjusted_rand_score(labels, groups)


def measure_prose(data_directory):
    path = data_directory / "stackoverflow.csv"
    labels = [row["label"] for row in parse_csv(path.read_text(encoding="utf-8"))]
    table_rows = []
    for model in ("none", "auto"):
        options = f"--columns text --clusters 20 --model {model}"
        seconds, score = min(run_lesson(path, labels, 0, options) for _ in range(2))
        table_rows.append((f"`--model {model}`", f"{score:.2f}", f"{seconds:.0f}"))
    header = ["Stack Overflow titles", "ARI before any answer", "Seconds to the first question"]
    return format_markdown_table(header, table_rows)


def measure_photos(data_directory):
    directory, table_rows = data_directory / "photos", []
    for model in ("none", "auto"):
        search = partial(run_nearkin, f"search -k 1 --model {model}", directory)
        seconds, output = measure_best_time(search, 2, time_budget=60)  # The first may compile.
        hits = parse_csv(output)
        labels = [Path(hit["query_file"]).parent.name for hit in hits]
        accuracy = np.mean([labels[int(hit["id"])] == labels[int(hit["query"])] for hit in hits])
        score = run_lesson(directory, labels, 50, f"--clusters 10 --model {model}")[1]
        figures = f"{accuracy:.3f}", f"{score:.2f}", f"{len(hits) / seconds:.0f}"
        table_rows.append((f"`--model {model}`", *figures))
    header = ["Photographs", "Nearest is of its class", "ARI after 50 answers", "Images a second"]
    return format_markdown_table(header, table_rows)


def measure_copies(data_directory):
    """Edit every fourth photograph, and search among all of the originals and the copies."""
    shutil.copytree(data_directory / "photos", "photos", copy_function=shutil.copyfile)
    for path in sorted(Path("photos").glob("*/*"))[::4]:
        path.parent.chmod(0o700)
        for name, edit in IMAGE_EDITS.items():
            edit(Image.open(path).convert("RGB")).save(f"{path}.{name}.jpg")
    hits = parse_csv(run_nearkin("search photos -k 1"))
    table_rows = []
    for name in IMAGE_EDITS:
        suffix = f".{name}.jpg"
        copies = [hit for hit in hits if hit["query_file"].endswith(suffix)]
        count = sum(
            hit["file"].startswith(hit["query_file"].removesuffix(suffix)) for hit in copies
        )
        table_rows.append((name, f"{count} of {len(copies)}"))
    return format_markdown_table(["Copies", "Nearest is the same photograph"], table_rows)
