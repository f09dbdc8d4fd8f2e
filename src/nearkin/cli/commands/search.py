"""The commands that search: `search`, `pairs` and `pivots`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nearkin.cli.messages import escape_control_characters, print_message
from nearkin.cli.options import (
    ColumnOptions,
    FileArgument,
    InputOptions,
    MetricOptions,
    OutputOption,
    SourceArgument,
)
from nearkin.errors import InputError

DEFAULT_K = 10
# Pivot selection is quadratic in the rows that it sees, so larger files are sampled.
PIVOT_SAMPLE_SIZE = 10_000

SchedulerOption = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Search a directory of Parquet files on this Dask cluster."),
]
WhereOption = Annotated[
    list[str] | None,
    Option(
        metavar="CONDITION",
        help="Consider only the items that satisfy this, such as country=France or 'price<20'. "
        "Operators: = != < <= > >=. Repeat it for more conditions.",
    ),
]


def search_items(
    source_path: SourceArgument,
    query_arguments: Annotated[
        list[str] | None,
        Argument(metavar="QUERY", help="A text, an image file, or values separated by commas."),
    ] = None,
    *,
    query_path: Annotated[
        Path | None, Option("--queries", metavar="FILE", help="Read the queries from a file.")
    ] = None,
    k: Annotated[
        int | None, Option("-k", min=1, metavar="K", help="Find the K nearest. Default: 10.")
    ] = None,
    radius: Annotated[
        float | None, Option(metavar="R", help="Find all within this distance.")
    ] = None,
    where: WhereOption = None,
    output: OutputOption = None,
    scheduler: SchedulerOption = None,
    metric_options: MetricOptions,
    column_options: ColumnOptions,
    input_options: InputOptions,
) -> None:
    """Find the nearest items, or all within a radius.

    With no query, find each item's nearest others. Results are exact, nearest first.

    \b
      nearkin search names.txt "Jon Smith" -k 5
      nearkin search cities.csv 48.86,2.35 --metric haversine --radius 50
      nearkin search cities.csv Paris --columns name --where country=US --where 'people>=10000'
      nearkin search scans/ scans/0042.png
      nearkin search customers.nk --queries new.csv -k 1 -o matches.xlsx
    """
    import numpy as np

    from nearkin.cli.compared_rows import select_display_columns
    from nearkin.cli.conditions import select_matching_ids
    from nearkin.cli.hits import HitSide, iter_hit_tables, search_hits
    from nearkin.cli.inputs import inherit_input_options, read_later_rows, read_lesson_sources
    from nearkin.cli.output import Destination
    from nearkin.cli.queries import parse_queries
    from nearkin.cli.sources import open_source
    from nearkin.files.file_types import detect_stored_type

    if query_arguments and query_path:
        raise InputError("give queries as arguments or with --queries, not both")
    if k is not None and radius is not None:
        raise InputError("give -k or --radius, not both")
    if radius is not None and not (query_arguments or query_path):
        raise InputError("--radius needs a query; for all items near each other, use nearkin pairs")
    if source_path == query_path == Path("-"):
        raise InputError("standard input can give the items or the queries, not both")
    lesson_sources = read_lesson_sources(output and metric_options.lesson)
    inputs = [source_path, query_path, input_options.previews, *lesson_sources]
    Destination.from_path(output, *inputs)
    options = metric_options, column_options, input_options
    with open_source(source_path, *options, scheduler) as source:
        destination = Destination.from_path(output, *inputs, *source.get_source_paths(source_path))
        item_lookup = query_lookup = source.create_payload_lookup(destination)
        queries = None
        if query_path:
            query_options = replace(inherit_input_options(input_options, query_path), previews=None)
            if detect_stored_type(source_path) != "index":  # They described the SOURCE file.
                query_options = replace(query_options, skip_rows=None)
            queries = read_later_rows(query_path, query_options, source.preprocessor)
        elif query_arguments:
            payload = item_lookup(np.empty(0, np.int64))
            queries = parse_queries(query_arguments, source.preprocessor, payload)
        if queries is not None:
            query_payload = destination.apply_types(select_display_columns(queries))
            query_lookup = query_payload.take_rows if query_payload else lambda ids: None
        ids = source.index.ids
        among = select_matching_ids(where, ids, source.get_payload(ids)) if where else None
        hits = search_hits(source.index, queries, k or DEFAULT_K, radius, among)
        sides = HitSide("query", "query_", query_lookup), HitSide("id", "", item_lookup)
        destination.write_tables(iter_hit_tables(hits, *sides))


def find_pairs(
    source_path: SourceArgument,
    *,
    radius: Annotated[
        float | None,
        Option(metavar="R", help="The largest distance in a pair. Default: suggest one."),
    ] = None,
    groups: Annotated[
        bool, Option("--groups", help="Give each item the group that pairs link it to.")
    ] = False,
    where: WhereOption = None,
    output: OutputOption = None,
    scheduler: SchedulerOption = None,
    metric_options: MetricOptions,
    column_options: ColumnOptions,
    input_options: InputOptions,
) -> None:
    """Find near duplicates: every pair within a radius.

    Without --radius, show how far each item is from its nearest other, with example pairs, and
    suggest a radius. Rows whose compared columns are all blank are in no pair.

    \b
      nearkin pairs papers.csv --columns title
      nearkin pairs names.txt --radius 2
      nearkin pairs papers.csv --columns title --radius 0.4 -o duplicates.csv
      nearkin pairs papers.csv --columns title --metric levenshtein --radius 3 --groups
    """
    from nearkin.cli.hits import HitSide, iter_hit_tables
    from nearkin.cli.inputs import read_lesson_sources
    from nearkin.cli.output import Destination
    from nearkin.cli.pairs import PairSearch, format_radius_report
    from nearkin.cli.sources import open_source
    from nearkin.files.export import join_results

    if radius is None and (groups or output):
        raise InputError(
            "-o and --groups need --radius; without all three, this command suggests a radius"
        )
    lesson_sources = read_lesson_sources(output and metric_options.lesson)
    inputs = [source_path, input_options.previews, *lesson_sources]
    Destination.from_path(output, *inputs)
    options = metric_options, column_options, input_options
    with open_source(source_path, *options, scheduler) as source:
        destination = Destination.from_path(output, *inputs, *source.get_source_paths(source_path))
        lookup, search = source.create_payload_lookup(destination), PairSearch(source, where)
        if radius is None:
            for line in format_radius_report(search):
                print(escape_control_characters(line))
        elif groups:
            labels = {"id": search.ids, "group": search.label_groups(radius)}
            destination.write_tables([join_results(labels, {"": lookup(search.ids)})])
        else:
            sides = HitSide("left", "left_", lookup), HitSide("right", "right_", lookup)
            destination.write_tables(iter_hit_tables(search.iter_pairs(radius), *sides))


def choose_pivots(
    file: FileArgument,
    *,
    k: Annotated[int, Option("-k", min=1, metavar="K", help="How many pivots to choose.")],
    method: Annotated[
        str, Option(metavar="NAME", help="race, naive, lazy, proposed1 or proposed2.")
    ] = "race",
    sample: Annotated[
        int, Option(min=2, metavar="N", help="Use at most this many rows.")
    ] = PIVOT_SAMPLE_SIZE,
    output: OutputOption = None,
    metric_options: MetricOptions,
    column_options: ColumnOptions,
    input_options: InputOptions,
) -> None:
    """Choose the rows that best bound all distances.

    Every method chooses the same pivots; they differ in speed.

    \b
      nearkin pivots vectors.npy -k 10
    """
    from nearkin.cli.compared_rows import read_compared_rows, select_display_columns
    from nearkin.cli.inputs import read_lesson_sources
    from nearkin.cli.output import Destination
    from nearkin.files.export import join_results
    from nearkin.pivots import select_pivots

    lesson_sources = read_lesson_sources(output and metric_options.lesson)
    destination = Destination.from_path(output, file, input_options.previews, *lesson_sources)
    table, preprocessor = read_compared_rows(file, metric_options, column_options, input_options)
    items, metric = preprocessor.transform(table), preprocessor.metric
    pivots = select_pivots(
        items,
        k,
        metric,
        method=method,
        candidates=sample,
        sample=sample,
        **metric_options.get_parameters(),
    )
    if not pivots.saw_all:
        print_message(f"Chose among {sample:,} of the {len(table):,} rows (--sample uses more).")
    results = {"id": pivots.ids, "objective": pivots.objective, "seconds": pivots.seconds.round(6)}
    payload = destination.apply_types(select_display_columns(table))
    payload = payload.take_rows(pivots.ids) if payload else None
    destination.write_tables([join_results(results, {"": payload})])
