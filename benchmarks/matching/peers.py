"""Run dedupe or Splink on one set, with fields and blocking rules chosen for that set.

Run as a script by an interpreter that has `dedupe`, `BTrees<6.1`, `splink`, `pandas` and `pyarrow`:
    python peers.py dedupe|splink SET_NAME RECORDS.csv ENTITIES.npy FIRST_COUNT
`FIRST_COUNT` is the row count of the first of two tables, or 0. The result is printed as JSON.
"""

import json
import random
import resource
import sys
import time

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scoring import score_entities, score_pairs

DEDUPE_ANSWER_COUNT = 100
# Without sampling, EM on the date of birth of a million people needs more than 19 GB.
SPLINK_TRAINING_PAIRS = 2e6
THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999)

# Column name -> dedupe variable class.
DEDUPE_FIELDS = {
    "fodors_zagats": dict.fromkeys(["name", "addr", "phone", "city", "type"], "String"),
    "abt_buy": {"name": "String", "description": "Text", "price": "Price"},
    "amazon_google": {
        "title": "String",
        "description": "Text",
        "manufacturer": "ShortString",
        "price": "Price",
    },
    "dblp_acm": {"title": "String", "authors": "String", "venue": "ShortString", "year": "Exact"},
    "febrl3": dict.fromkeys(["given_name", "surname", "address_1", "suburb"], "String")
    | dict.fromkeys(["street_number", "postcode", "date_of_birth", "soc_sec_id"], "ShortString"),
    "cora": dict.fromkeys(["author", "title", "venue"], "String")
    | dict.fromkeys(["pages", "year"], "ShortString"),
    "historical": dict.fromkeys(
        ["first_name", "surname", "dob", "birth_place", "postcode_fake", "occupation"],
        "ShortString",
    ),
}


def select_word(column, position=1):
    return f"split_part({column}, ' ', {position})"


def select_prefix(column, length):
    return f"substr({column}, 1, {length})"


PRODUCT_CODE = "nullif(regexp_extract(replace({}, '-', ''), '[a-z]+[0-9][a-z0-9]+'), '')"

# Comparison kind -> columns, the blocking rules for prediction, and those for each round of EM.
SPLINK_SETTINGS = {
    "fodors_zagats": {
        "jaro_winkler": ["name", "addr"],
        "levenshtein": ["phone"],
        "exact": ["city", "type"],
        "blocking": [[select_prefix("name", 3)], [select_word("addr")], ["right(phone, 4)"]],
        "training": [[select_prefix("name", 4)], ["right(phone, 4)"]],
    },
    "abt_buy": {
        "jaro_winkler": ["name", "description"],
        "exact": ["price", "code"],
        "derived": {"code": PRODUCT_CODE.format("name")},
        "blocking": [[select_word("name")], ["code"]],
        "training": [["code"], [select_prefix("name", 12)]],
    },
    "amazon_google": {
        "jaro_winkler": ["title", "description"],
        "exact": ["manufacturer", "price"],
        "blocking": [[select_word("title")], [select_word("title", 2)], ["price"]],
        "training": [[select_prefix("title", 12)], ["price"]],
    },
    "dblp_acm": {
        "jaro_winkler": ["title", "authors"],
        "exact": ["year"],
        "blocking": [[select_prefix("title", 8)], [select_prefix("authors", 6)]],
        "training": [[select_prefix("title", 20)], [select_prefix("authors", 12)]],
    },
    "febrl3": {
        "jaro_winkler": ["given_name", "surname", "address_1", "suburb"],
        "levenshtein": ["date_of_birth", "soc_sec_id", "postcode"],
        "exact": ["street_number"],
        "blocking": [["given_name"], ["surname"], ["date_of_birth"], ["soc_sec_id"], ["postcode"]],
        "training": [["date_of_birth"], ["postcode"]],
    },
    "cora": {
        "jaro_winkler": ["author", "title", "venue"],
        "levenshtein": ["pages"],
        "exact": ["year"],
        "blocking": [[select_prefix("title", 6)], [select_prefix("author", 6)], ["pages"]],
        "training": [[select_prefix("title", 20)], ["pages"]],
    },
    "historical": {
        "jaro_winkler": ["first_name", "surname"],
        "levenshtein": ["dob", "postcode_fake"],
        "exact": ["birth_place", "occupation"],
        "blocking": [
            ["postcode_fake"],
            ["first_name", "surname"],
            ["surname", "dob"],
            ["first_name", "dob"],
            ["dob", "birth_place"],
            ["surname", "birth_place"],
            ["surname", "occupation"],
        ],
        "training": [["first_name", "surname"], ["dob"]],
    },
}


def run_dedupe(name, records_path, entities, first_count):
    import dedupe

    random.seed(0)
    np.random.seed(0)  # noqa: NPY002  dedupe draws from the global generator.
    started = time.process_time()
    fields = DEDUPE_FIELDS[name]
    frame = pd.read_csv(records_path, dtype=str, keep_default_na=False)

    def parse_cell(column, cell):
        if fields[column] == "Price":
            return float((cell or "0").split()[0]) or None
        return cell.lower().strip() or None

    records = {
        row: {"row": row} | {column: parse_cell(column, cells[column]) for column in fields}
        for row, cells in enumerate(frame.to_dict("records"))
    }
    variables = []
    for column, kind in fields.items():
        cells = [record[column] for record in records.values()]
        options = {"corpus": list(filter(None, cells))} if kind == "Text" else {}
        variable = getattr(dedupe.variables, kind)(column, has_missing=None in cells, **options)
        variables.append(variable)
    tables = [records]
    if first_count:
        items = list(records.items())
        tables = [dict(items[:first_count]), dict(items[first_count:])]
    model = (dedupe.RecordLink if first_count else dedupe.Dedupe)(variables, num_cores=0)
    model.prepare_training(*tables)
    first_question_seconds = None
    for _ in range(DEDUPE_ANSWER_COUNT):
        a, b = model.uncertain_pairs()[0]
        first_question_seconds = first_question_seconds or time.process_time() - started
        verdict = "match" if entities[a["row"]] == entities[b["row"]] else "distinct"
        model.mark_pairs({"match": [], "distinct": [], verdict: [(a, b)]})
    model.train()
    predicted = np.arange(len(entities))
    for rows, _ in model.join(*tables, 0.5) if first_count else model.partition(records, 0.5):
        predicted[list(rows)] = min(rows)
    return {
        "f1": score_entities(predicted, entities, first_count).f1,
        "first_question_seconds": first_question_seconds,
    }


def run_splink(name, records_path, entities, first_count):
    started = time.perf_counter()
    import duckdb
    import splink
    from splink import comparison_library as library

    settings = SPLINK_SETTINGS[name]
    connection = duckdb.connect(config={"memory_limit": "8GB"})
    derived = "".join(f", {sql} AS {key}" for key, sql in settings.get("derived", {}).items())
    connection.execute(
        f"CREATE TABLE records AS SELECT *, row_number() OVER () - 1 AS unique_id {derived} "
        "FROM (SELECT lower(COLUMNS(*)) FROM read_csv(?, all_varchar = true, header = true))",
        [records_path],
    )
    database = splink.DuckDBAPI(connection)
    table_names = ["records"]
    if first_count:
        table_names = ["first_table", "second_table"]
        for table_name, operator in zip(table_names, ("<", ">="), strict=True):
            connection.execute(
                f"CREATE TABLE {table_name} AS FROM records WHERE unique_id {operator} ?",
                [first_count],
            )
    comparisons = [
        *(library.JaroWinklerAtThresholds(c, [0.92, 0.8]) for c in settings["jaro_winkler"]),
        *(library.LevenshteinAtThresholds(c, [1, 2]) for c in settings.get("levenshtein", [])),
        *(
            library.ExactMatch(column).configure(term_frequency_adjustments=True)
            for column in settings["exact"]
        ),
    ]
    linker = splink.Linker(
        [database.register(table_name) for table_name in table_names],
        splink.SettingsCreator(
            link_type="link_only" if first_count else "dedupe_only",
            comparisons=comparisons,
            blocking_rules_to_generate_predictions=[
                splink.block_on(*rule) for rule in settings["blocking"]
            ],
        ),
        log_level="ERROR",
    )
    first_rule = splink.block_on(*settings["training"][0])
    linker.training.estimate_probability_two_random_records_match([first_rule], recall=0.6)
    linker.training.estimate_u_using_random_sampling(max_pairs=SPLINK_TRAINING_PAIRS, seed=0)
    for rule in settings["training"]:
        linker.training.estimate_parameters_using_expectation_maximisation(
            splink.block_on(*rule), max_pairs=SPLINK_TRAINING_PAIRS
        )
    predictions = linker.inference.predict(threshold_match_probability=min(THRESHOLDS))
    clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(predictions, 0.9)
    clusters.as_duckdbpyrelation().select("unique_id, cluster_id").fetchnumpy()
    seconds = time.perf_counter() - started
    usage = resource.getrusage(resource.RUSAGE_SELF)

    columns = "unique_id_l, unique_id_r, match_probability"
    left, right, probabilities = (
        predictions.as_duckdbpyrelation().select(columns).fetchnumpy().values()
    )

    def score_threshold(threshold):
        """Return the better F1 of the pairs themselves and of their connected components."""
        a, b = left[probabilities >= threshold], right[probabilities >= threshold]
        graph = coo_array((np.ones(len(a)), (a, b)), shape=(len(entities), len(entities)))
        components = connected_components(graph, directed=False)[1]
        return max(
            score_pairs(a, b, entities, first_count).f1,
            score_entities(components, entities, first_count).f1,
        )

    return {
        "f1": score_threshold(0.5),
        "best_f1": max(map(score_threshold, THRESHOLDS)),
        "seconds": seconds,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_gigabytes": usage.ru_maxrss / 2**20,
    }


if __name__ == "__main__":
    peer, set_name, records_path, entities_path, first_count = sys.argv[1:]
    run_peer = {"dedupe": run_dedupe, "splink": run_splink}[peer]
    result = run_peer(set_name, records_path, np.load(entities_path), int(first_count) or None)
    print(json.dumps(result))
