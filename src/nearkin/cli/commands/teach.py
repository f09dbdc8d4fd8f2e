"""The commands `teach` and `export`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nearkin.cli.lesson_files import compute_file_digest, get_default_lesson_path
from nearkin.cli.messages import print_message, print_notes, print_recipe
from nearkin.cli.options import (
    ColumnOptions,
    FileArgument,
    FormOption,
    InputOptions,
    NoBrowserOption,
    OutputOption,
    PortOption,
)
from nearkin.errors import FileError, InputError, NearkinError
from nearkin.formatting import format_count

if TYPE_CHECKING:
    from nearkin.tables.table import Table
    from nearkin.teach import Lesson


def teach_lesson(
    file: FileArgument,
    *,
    clusters: Annotated[
        int | None, Option(min=1, metavar="K", help="How many groups. Default: find out.")
    ] = None,
    labels: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Start from these labels; empty cells are unknown."),
    ] = None,
    lesson_path: Annotated[
        Path | None,
        Option(
            "--lesson", metavar="X.lesson", help="Where to keep the answers. Default: beside FILE."
        ),
    ] = None,
    port: PortOption = None,
    no_browser: NoBrowserOption = False,
    column_options: ColumnOptions,
    input_options: InputOptions,
) -> None:
    """Group a file's rows by answering "same or different?" or "which group?" on a page.

    Each answer is saved at once. Run the command again to resume, even if the file has been sorted
    or edited since. Exclude any column that gives the groups away. Ctrl-C ends it.

    \b
      nearkin teach penguins.csv --clusters 3 --ignore Species
      nearkin teach tickets.csv --columns text
      nearkin teach embeddings.npy --previews photos/
    """
    from nearkin.files.file_types import detect_stored_type
    from nearkin.teach import Lesson
    from nearkin.web import serve

    is_lesson = detect_stored_type(file) == "lesson"
    path = file if is_lesson else lesson_path or get_default_lesson_path(file)
    is_resumed = path.exists()
    if is_resumed:
        lesson = Lesson.open(path)
    else:
        lesson = _create_lesson(path, file, clusters, labels, column_options, input_options)
    with lesson:
        if is_resumed:
            _check_same_choices(
                lesson, path, _encode_choices(column_options, labels), input_options
            )
            if not is_lesson:
                _update_from_source(lesson, path, file, input_options)
            print_recipe(lesson.recipe.drop_columns(lesson.dropped))
            answer_count = len(lesson.answers) + len(lesson.assignments)
            print_message(f"Resuming with {format_count(answer_count, 'answer')}.")
            # Repeating the same command must not revert the merges and splits made since.
            if clusters not in (None, lesson.outcome.settings.requested_count):
                lesson.clusters = clusters
        print_message(
            f"Answers are saved in {path}; for the groups, run: nearkin export {path} -o groups.csv"
        )
        serve(lesson, port=port, browser=not no_browser)


def _create_lesson(
    path: Path,
    file: Path,
    clusters: int | None,
    labels: str | None,
    column_options: ColumnOptions,
    input_options: InputOptions,
) -> Lesson:
    from nearkin.cli.inputs import read_rows, resolve_column_options, split_names
    from nearkin.teach import Lesson

    result = read_rows(file, input_options, split_names(column_options.columns))
    recipe = resolve_column_options(result, column_options, labels).fit_recipe()
    print_recipe(recipe)
    if labels:
        sizes = _count_labels(result.table, labels)
        print_message(
            f"Starting from {format_count(len(sizes), 'label')} on {sum(sizes.values()):,} of "
            f"{len(result.table):,} rows; an empty cell, NA or the like is no label."
        )
    choices = {"choices": _encode_choices(column_options, labels)}
    notes = _add_source_notes(choices, path, file, input_options)
    try:
        return Lesson.create(
            path, result.table, clusters, labels=labels, recipe=recipe, reading=notes
        )
    except FileError as error:
        raise FileError(f"{error}; --lesson X.lesson keeps it elsewhere") from error


def _encode_choices(options: ColumnOptions, labels: str | None) -> dict[str, Any]:
    """Return the options that fix a lesson's features, by their stored keys."""
    return {
        "columns": options.columns,
        "ignore": options.ignore,
        "role": options.role,
        "model": options.model,
        "weight": options.weight,
        "labels": labels,
    }


def _encode_input_options(options: InputOptions, path: Path) -> dict[str, Any]:
    """Return `options` by their stored keys, with paths relative to the lesson `path`."""
    from nearkin.cli.inputs import get_relative_sources

    return {
        "previews": next(iter(get_relative_sources(path, options.previews)), None),
        "image_directory": next(iter(get_relative_sources(path, options.image_directory)), None),
        "sheet": options.sheet,
        "encoding": options.encoding,
        "separator": options.separator,
        "header": options.header,
        "decimal": options.decimal,
        "dates": options.dates,
        "skip_rows": options.skip_rows,
    }


def _decode_input_options(stored: dict[str, Any], path: Path) -> InputOptions:
    previews, image_directory = (
        path.resolve().parent / stored[key] if stored.get(key) else None
        for key in ("previews", "image_directory")
    )
    return InputOptions(
        previews=previews,
        image_directory=image_directory,
        sheet=stored.get("sheet"),
        encoding=stored.get("encoding"),
        separator=stored.get("separator"),
        header=stored.get("header"),
        decimal=stored.get("decimal"),
        dates=stored.get("dates"),
        skip_rows=stored.get("skip_rows"),
    )


def _add_source_notes(
    notes: dict[str, Any], path: Path, file: Path, options: InputOptions
) -> dict[str, Any]:
    """Return the lesson's `notes`, updated for `file`, which was just read with `options`."""
    from nearkin.cli.inputs import get_relative_sources

    sources = [*get_relative_sources(path, file, options.previews), *notes.get("origins", ())]
    return notes | {
        "options": _encode_input_options(options, path),
        "origins": list(dict.fromkeys(sources)),
        "sha256": compute_file_digest(file),  # Of the first origin.
    }


def _count_labels(table: Table, column: str) -> dict[str, int]:
    from nearkin.teach.labels import group_rows_by_label

    return {name: len(rows) for name, rows in group_rows_by_label(column, table).items()}


def _check_same_choices(
    lesson: Lesson, path: Path, choices: dict[str, Any], options: InputOptions
) -> None:
    notes = lesson.reading
    for name, value in choices.items():
        is_default = not value or (name, value) == ("model", "auto")
        if not is_default and value != notes.get("choices", {}).get(name):
            raise InputError(
                f"{path} was started with another --{name}; leave that option out to resume, "
                "or start afresh with --lesson NEW.lesson"
            )
    if options.sheet not in (None, notes.get("options", {}).get("sheet")):
        raise InputError(
            f"{path} was started on another sheet; start afresh with --lesson NEW.lesson"
        )


def _update_from_source(lesson: Lesson, path: Path, file: Path, given: InputOptions) -> None:
    """Bring the lesson's rows up to date with `file`. `given` overrides the stored options."""
    from nearkin.cli.inputs import inherit_input_options, read_rows

    notes, old_table = lesson.reading, lesson.table
    stored = _decode_input_options(notes.get("options", {}), path)
    overrides = {name: value for name, value in vars(given).items() if value is not None}
    options = replace(inherit_input_options(stored, file), **overrides)
    new_notes = _add_source_notes(notes, path, file, options)
    has_other_files = options.previews or "image" in lesson.recipe.roles.values()
    is_unchanged = (
        new_notes["sha256"] is not None
        and (new_notes["sha256"], new_notes["origins"])
        == (notes.get("sha256"), notes.get("origins"))
        and new_notes["options"] == _encode_input_options(stored, path)
    )
    if is_unchanged and not has_other_files:
        # The stored rows stand, whichever release read them. Only unneeded retired rows leave.
        if lesson.retired:
            lesson.update_rows(old_table.take_rows(slice(len(lesson) - lesson.retired)))
        return
    table = read_rows(file, options, list(lesson.recipe.spans)).table
    print_notes(lesson.recipe.get_parsing_notes(table))
    if changes := lesson.update_rows(table, new_notes):
        print_message(f"Since last time: {changes}.")
    labels = notes.get("choices", {}).get("labels")
    with suppress(NearkinError):  # The column of labels may be gone.
        if labels and _count_labels(old_table, labels) != _count_labels(lesson.table, labels):
            print_message(
                f"Column {labels!r} has changed, but labels are read only when a lesson "
                "starts; to start again from them, give --lesson NEW.lesson."
            )


def export_groups(
    path: Annotated[Path, Argument(metavar="X.lesson", help="A lesson, from `teach` or `match`.")],
    *,
    apply: Annotated[
        Path | None,
        Option(metavar="FILE", help="Put this file's rows in the same groups or entities."),
    ] = None,
    output: OutputOption = None,
    form: FormOption = None,
    input_options: InputOptions,
) -> None:
    """Write your rows with their group and map position, or with their entity.

    \b
      nearkin export penguins.lesson -o groups.xlsx
      nearkin export tickets.lesson --apply next_week.csv -o next_groups.csv
      nearkin export customers.lesson --form entities -o clean.csv
    """
    from nearkin.cli.inputs import read_rows, resolve_source_paths
    from nearkin.cli.output import Destination
    from nearkin.files.export import build_lesson_table, get_lesson_read_options
    from nearkin.files.options import ReadOptions
    from nearkin.teach import Lesson
    from nearkin.teach.answers.store import read_task_name

    if read_task_name(path) == "matching":
        from nearkin.cli.matching import export_matching_lesson

        return export_matching_lesson(path, apply, output, form, input_options)
    if form is not None:
        raise InputError(f"--form needs a matching lesson, but {path} is a grouping lesson")
    with Lesson.open(path) as lesson:
        inputs = resolve_source_paths(path, lesson.reading)
        destination = Destination.from_path(output, apply, input_options.previews, *inputs)
        digest = None if apply else lesson.reading.get("sha256")
        if digest and compute_file_digest(inputs[1]) not in (None, digest):
            print_message(
                f"{inputs[1].name} has changed; these are its rows as last taught. "
                "Run nearkin teach on it again to take in the changes."
            )
        rows = None
        if apply:
            given = ReadOptions(encoding=input_options.encoding, sheet=input_options.sheet)
            taught = get_lesson_read_options(lesson, apply, given)
            options = replace(input_options, encoding=taught.encoding, sheet=taught.sheet)
            rows = read_rows(apply, options, list(lesson.recipe.spans)).table
            print_notes(lesson.outcome.recipe.get_parsing_notes(rows))
        table = build_lesson_table(lesson, rows)
    destination.write_tables([table.infer_types() if destination.is_typed else table])
