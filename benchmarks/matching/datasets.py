"""Load the public record-matching sets, and generate a table of people of any size."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

SMALL_SETS = ("fodors_zagats", "abt_buy", "amazon_google", "dblp_acm", "febrl3", "cora")
ALL_SETS = (*SMALL_SETS, "historical")

TYPO_PROBABILITY = 0.15
BLANK_PROBABILITY = 0.15
MAX_RECORDS_PER_PERSON = 4
VARIANT_COUNT = 20
VARIED_COLUMNS = ("surname", "postcode_fake")
LETTERS = "abcdefghijklmnopqrstuvwxyz"
DIGITS = "0123456789"


class LabelledRecords(NamedTuple):
    """One or two tables of text cells, and the true entity of each row of their concatenation."""

    tables: list[pd.DataFrame]
    entities: np.ndarray


def load_records(data_directory: Path, name: str, seed: int = 0) -> LabelledRecords:
    """Load a set with its rows shuffled, as two tables if its `source` column has two values."""
    directory = data_directory / "matching" / name
    records = pd.read_csv(directory / "records.csv.gz", dtype=str, keep_default_na=False)
    pairs = pd.read_csv(directory / "matches.csv.gz").to_numpy()
    graph = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(records), len(records)))
    entities = connected_components(graph, directed=False)[1]
    sources = pd.factorize(records.pop("source"))[0]
    order = np.random.default_rng(seed).permutation(len(records))
    parts = [order[sources[order] == source] for source in range(sources.max() + 1)]
    tables = [records.iloc[rows].reset_index(drop=True) for rows in parts]
    return LabelledRecords(tables, entities[np.concatenate(parts)])


def generate_people(data_directory: Path, record_count: int, seed: int = 0) -> LabelledRecords:
    """Generate people whose columns are drawn independently from those of `historical`.

    Surnames and postcodes get one of `VARIANT_COUNT` two-letter endings. Each person has 1 to 4
    records, in which a cell has one typo or is blank with the probabilities above.
    """
    generator = np.random.default_rng(seed)
    template = load_records(data_directory, "historical").tables[0]
    sizes = generator.integers(1, MAX_RECORDS_PER_PERSON + 1, record_count)
    entities = generator.permutation(np.arange(record_count).repeat(sizes)[:record_count])
    person_count = entities.max() + 1
    endings = np.array(["".join(generator.choice(list(LETTERS), 2)) for _ in range(VARIANT_COUNT)])
    columns = {}
    for name, column in template.items():
        values = generator.choice(column[column != ""].to_numpy(object), person_count)
        if name in VARIED_COLUMNS:
            values = values + generator.choice(endings.astype(object), person_count)
        cells = values[entities]
        rows = np.flatnonzero(generator.random(record_count) < TYPO_PROBABILITY)
        draws = generator.random((len(rows), 3)).tolist()
        cells[rows] = [add_typo(cell, *draw) for cell, draw in zip(cells[rows], draws, strict=True)]
        cells[generator.random(record_count) < BLANK_PROBABILITY] = ""
        columns[name] = cells
    table = pd.DataFrame(columns)
    # A reader skips a line of empty cells, so the rare record without any value gets one.
    table.loc[(table == "").all(axis=1), "gender"] = "male"
    return LabelledRecords([table], entities)


def add_typo(text: str, kind_draw: float, index_draw: float, character_draw: float) -> str:
    """Substitute, insert, delete or transpose one character, given three draws from [0, 1)."""
    index = int(index_draw * len(text))
    alphabet = DIGITS if text[index].isdigit() else LETTERS
    character = alphabet[int(character_draw * len(alphabet))]
    head, current, tail = text[:index], text[index], text[index + 1 :]
    edits = (character + tail, character + current + tail, tail, tail[:1] + current + tail[1:])
    return head + edits[int(kind_draw * len(edits))]
