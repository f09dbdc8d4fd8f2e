"""The commands that create, change and describe stored files: `index`, `add`, `remove`, `info`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nearkin.cli.messages import (
    describe_metric,
    escape_control_characters,
    format_roles,
    format_weights,
    print_message,
)
from nearkin.cli.options import (
    ColumnOptions,
    FileArgument,
    IndexArgument,
    InputOptions,
    MetricOptions,
)
from nearkin.errors import InputError
from nearkin.formatting import format_count

if TYPE_CHECKING:
    from nearkin.index import Index
    from nearkin.tables.table import Table


def build_index(
    file: FileArgument,
    *,
    output: Annotated[Path, Option("--output", "-o", metavar="X.nk", help="The index to write.")],
    metric_options: MetricOptions,
    column_options: ColumnOptions,
    input_options: InputOptions,
) -> None:
    """Save a file as an index, for repeated searches.

    \b
      nearkin index names.txt -o names.nk
      nearkin index all_tickets.csv --lesson tickets.lesson -o tickets.nk
      nearkin index embeddings.npy --previews titles.csv --metric cosine -o titles.nk
    """
    from nearkin.cli.inputs import get_relative_sources, read_lesson_sources
    from nearkin.cli.output import validate_output_path
    from nearkin.cli.sources import Source

    inputs = [file, input_options.previews, *read_lesson_sources(metric_options.lesson)]
    validate_output_path(output, inputs)
    if output.suffix.lower() != ".nk":
        raise InputError(f"the name of an index must end in .nk, unlike {output}")
    options = metric_options, column_options, input_options
    index = Source.from_data_file(file, *options, is_for_storage=True).index
    index.notes["origins"] = get_relative_sources(output, *inputs)
    index.save(output, sources=inputs)
    print_message(f"Wrote {output}: {format_count(len(index), 'item')}.")


def add_items(path: IndexArgument, file: FileArgument, *, input_options: InputOptions) -> None:
    """Add a file's rows to an index.

    \b
      nearkin add names.nk more_names.txt
    """
    from nearkin.cli.inputs import get_relative_sources, read_later_rows
    from nearkin.index import Index

    with Index.editing(path, sources=[file, input_options.previews]) as index:
        table = read_later_rows(file, input_options, index.preprocessor)
        ids = index.add(table, display=_align_display_columns(table, index))
        sources = get_relative_sources(path, file, input_options.previews)
        index.notes["origins"] = list(dict.fromkeys([*index.notes.get("origins", ()), *sources]))
    added = format_count(len(ids), "item")
    print_message(f"Added {added} to {path}, with ids {ids[0]} to {ids[-1]}.")


def _align_display_columns(table: Table, index: Index) -> Table | None:
    """Return the display rows of `table`, under the column names that `index` uses."""
    from nearkin.cli.compared_rows import select_display_columns
    from nearkin.tables.table import Table

    stored, preprocessor = index.display([]), index.preprocessor
    if stored is None:
        return None
    if preprocessor.column_recipe is not None and not table.named:
        table = preprocessor.column_recipe.align_columns(table)
    elif preprocessor.text_items and len(table.names) == 1:
        table = table.with_columns({preprocessor.columns[0]: table.columns[table.names[0]]})
    return select_display_columns(table) or Table({stored.names[0]: [""] * len(table)})


def remove_items(
    path: IndexArgument,
    ids: Annotated[list[int], Argument(metavar="ID", help="The items to remove.")],
) -> None:
    """Remove items from an index. No other id changes.

    \b
      nearkin remove names.nk 17 204
    """
    from nearkin.index import Index

    with Index.editing(path) as index:
        index.remove(ids)
    removed = format_count(len(set(ids)), "item")
    print_message(f"Removed {removed} from {path}; it holds {len(index):,}.")


def print_info(
    path: Annotated[Path, Argument(metavar="X.nk|X.lesson", help="An index or a lesson.")],
) -> None:
    """Describe an index or a lesson.

    \b
      nearkin info penguins.lesson
    """
    from nearkin.files.file_types import detect_stored_type

    if not path.exists():
        raise InputError(f"cannot read {path}: there is no such file")
    stored_type = detect_stored_type(path)
    if stored_type is None:
        raise InputError(f"{path} is neither an index nor a lesson")
    for line in _describe_index(path) if stored_type == "index" else _describe_lesson(path):
        print(escape_control_characters(line))


def _describe_index(path: Path) -> list[str]:
    from nearkin.index import Index

    index = Index.load(path)
    display = index.display([])
    roles = dict.fromkeys([] if display is None else display.names, "ignored")
    return [
        f"{path}: an index of {format_count(len(index), 'item')}",
        f"Distance: {describe_metric(index.preprocessor, index.metric_parameters)}",
        *format_roles(roles | index.preprocessor.roles),
        *(format_weights(index.distance.recipe.weights) if index.distance else ()),
    ]


def _describe_lesson(path: Path) -> list[str]:
    from nearkin.teach import Lesson
    from nearkin.teach.answers.store import read_task_name

    if read_task_name(path) == "matching":
        from nearkin.cli.matching import describe_matching_lesson

        return describe_matching_lesson(path)
    with Lesson.open(path) as lesson:
        rows = format_count(len(lesson) - lesson.retired, "row")
        answers = format_count(len(lesson.answers), "answer")
        conflicts = format_count(len(lesson.conflicts), "conflict")
        return [
            f"{path}: a lesson of {rows}, with {answers} and {conflicts}",
            *format_roles(lesson.recipe.drop_columns(lesson.dropped).roles),
            *format_weights(lesson.recipe.weights),
            format_count(len(lesson.groups), "group"),
            *(f"  {g.id}: {g.name} ({format_count(g.size, 'row')})" for g in lesson.groups),
            *lesson.notes,
        ]
