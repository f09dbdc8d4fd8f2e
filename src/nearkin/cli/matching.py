"""Start or resume a matching lesson from files, and write or describe its result."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from nearkin.cli.inputs import (
    get_relative_sources,
    inherit_input_options,
    read_rows,
    resolve_source_paths,
    split_names,
)
from nearkin.cli.lesson_files import compute_file_digest, get_default_lesson_path
from nearkin.cli.messages import print_message, print_notes
from nearkin.cli.options import InputOptions, MatchOptions
from nearkin.cli.output import Destination
from nearkin.errors import FileError, InputError
from nearkin.files.export import get_lesson_read_options
from nearkin.files.file_types import detect_stored_type
from nearkin.files.formats.spreadsheet import WORKBOOK_EXTENSIONS
from nearkin.files.match_export import MatchForm, build_match_table, build_new_rows_table
from nearkin.files.options import ReadOptions
from nearkin.formatting import format_count
from nearkin.tables.table import Table
from nearkin.teach.answers.store import read_task_name
from nearkin.teach.matcher import SCHEMA, Matcher

# Key in the lesson's `reading["options"]` -> attribute of `InputOptions`.
STORED_INPUT_OPTIONS = {
    "sheet": "sheet",
    "encoding": "encoding",
    "separator": "separator",
    "header": "header",
    "decimal": "decimal",
    "dates": "dates",
    "skip_rows": "skip_rows",
}


@dataclass(frozen=True)
class MatchRequest:
    """The arguments of `nearkin match`. `files` has one or two data files, or one lesson."""

    files: list[Path]
    lesson: Path | None
    match_options: MatchOptions
    input_options: InputOptions

    @property
    def is_lesson_only(self) -> bool:
        return len(self.files) == 1 and detect_stored_type(self.files[0]) == "lesson"

    def get_lesson_path(self) -> Path:
        if self.is_lesson_only:
            if self.lesson is not None and self.lesson.resolve() != self.files[0].resolve():
                raise InputError(
                    f"{self.files[0]} is a lesson already; leave out --lesson {self.lesson}"
                )
            return self.files[0]
        if self.lesson is not None:
            return self.lesson
        paths = [get_default_lesson_path(file) for file in self.files]
        return paths[0].with_stem("-".join(path.stem for path in paths))


def serve_matches(request: MatchRequest, port: int | None, browser: bool) -> None:
    from nearkin.web import serve

    path = request.get_lesson_path()
    with _open_matcher(request, path) as matcher:
        matcher.question()
        print_notes(_describe_links(matcher))
        print_message(
            f"Answers are saved in {path}; for the result, run: nearkin export {path} -o out.csv"
        )
        serve(matcher, port=port, browser=browser)


def write_matches(request: MatchRequest, output: Path | None, form: MatchForm | None) -> None:
    """Write the result. A lesson is created only if `--lesson` names one."""
    has_stdin = Path("-") in request.files
    path = request.lesson if has_stdin else request.get_lesson_path()
    if path is not None and request.lesson is None and not path.exists():
        path = None
    Destination.from_path(output, *request.files)  # A bad -o fails before any work.
    if path is not None and output is not None and path.resolve() == output.resolve():
        raise InputError(f"--lesson and -o both name {output}; choose another name for one")
    with _open_matcher(request, path) as matcher:
        sources = [] if path is None else resolve_source_paths(path, matcher.reading)
        destination = Destination.from_path(output, *request.files, *sources)
        table = build_match_table(matcher.result, form)
        print_notes(_describe_result(matcher))
    _write_table(destination, table)


def export_matching_lesson(
    path: Path,
    apply: Path | None,
    output: Path | None,
    form: MatchForm | None,
    input_options: InputOptions,
) -> None:
    """Run `nearkin export` on a matching lesson."""
    if apply is not None and form not in (None, "rows"):
        raise InputError(f"--apply writes each new row with its entity; leave out --form {form}")
    with Matcher.open(path) as matcher:
        sources = resolve_source_paths(path, matcher.reading)
        destination = Destination.from_path(output, apply, *sources)
        if apply is None:
            _warn_about_changed_files(sources[1:], matcher.reading.get("digests", ()))
            table = build_match_table(matcher.result, form)
        else:
            expected = matcher.result.dataset.list_used_columns(-1)
            given = ReadOptions(encoding=input_options.encoding, sheet=input_options.sheet)
            taught = get_lesson_read_options(matcher, apply, given)
            options = replace(input_options, encoding=taught.encoding, sheet=taught.sheet)
            table = build_new_rows_table(matcher.result, read_rows(apply, options, expected).table)
    _write_table(destination, table)


def describe_matching_lesson(path: Path) -> list[str]:
    """Return the lines of `nearkin info`."""
    with Matcher.open(path) as matcher:
        sizes = " and ".join(f"{len(table):,}" for table in matcher.tables)
        answers = format_count(len(matcher.answers), "answer")
        conflicts = format_count(len(matcher.conflicts), "conflict")
        return [
            f"{path}: a matching lesson of {sizes} records, with {answers} and {conflicts}",
            *(f"  {line}" for line in _describe_fields(matcher) + _describe_result(matcher)),
        ]


def _write_table(destination: Destination, table: Table) -> None:
    destination.write_tables([table.infer_types() if destination.is_typed else table])


def _warn_about_changed_files(files: list[Path], digests: list[str | None]) -> None:
    for file, digest in zip(files, digests, strict=False):
        if digest and compute_file_digest(file) not in (None, digest):
            print_message(
                f"{file.name} has changed; these are its rows as last matched. "
                "Run nearkin match on it again to take in the changes."
            )


def _open_matcher(request: MatchRequest, path: Path | None) -> Matcher:
    """Return the matcher in `path`, which is created if need be; in memory if `path` is None."""
    if path is None or not path.exists():
        matcher = _start_matcher(request, path)
    elif read_task_name(path) != SCHEMA.name:
        raise InputError(
            f"{path} is a lesson of `nearkin teach`; keep matches elsewhere with --lesson X.lesson"
        )
    else:
        matcher = Matcher.open(path)
        try:
            _resume_matcher(matcher, request, path)
        except BaseException:
            matcher.close()
            raise
    print_notes(_describe_fields(matcher))
    return matcher


def _start_matcher(request: MatchRequest, path: Path | None) -> Matcher:
    tables = _read_tables(request.files, request.input_options, [None] * len(request.files))
    choices = _resolve_choices(request.match_options, tables)
    options = _get_column_arguments(choices)
    options["one_to_one"] = request.match_options.one_to_one
    if path is None:
        return Matcher(*tables, **options)
    reading = _describe_sources({"choices": choices}, path, request.files, request.input_options)
    try:
        return Matcher.create(path, *tables, reading=reading, **options)
    except FileError as error:
        raise FileError(f"{error}; --lesson X.lesson keeps it elsewhere") from error


def _resume_matcher(matcher: Matcher, request: MatchRequest, path: Path) -> None:
    reading, tables = matcher.reading, list(matcher.tables)
    stored = _load_input_options(reading)
    if request.input_options.sheet not in (None, stored.sheet):
        raise InputError(f"{path} was started on another sheet; use --lesson NEW.lesson for this")
    if not request.is_lesson_only:
        if len(request.files) != len(tables):
            raise InputError(
                f"{path} matches {format_count(len(tables), 'file')}, not {len(request.files)}; "
                "use --lesson NEW.lesson for these"
            )
        given = {
            key: value for key, value in asdict(request.input_options).items() if value is not None
        }
        expected = [
            [n for spec in matcher.fields for n in spec.columns[i]] for i in range(len(tables))
        ]
        options = replace(stored, **given)
        tables = _read_tables(
            request.files, options, expected, is_inherited="encoding" not in given
        )
        reading = _describe_sources(reading, path, request.files, options)
    given_choices = _resolve_choices(request.match_options, tables)
    choices = reading.get("choices", {}) | given_choices
    if changes := matcher.update_rows(*tables, reading=reading | {"choices": choices}):
        print_message(f"Since last time: {changes}.")
    if given_choices:
        matcher.select_columns(**_get_column_arguments(choices))
    if request.match_options.one_to_one is not None:
        matcher.one_to_one = request.match_options.one_to_one
    print_message(f"Resuming with {format_count(len(matcher.answers), 'answer')}.")


def _read_tables(
    files: list[Path],
    options: InputOptions,
    expected_columns: list[Any],
    is_inherited: bool = False,
) -> list[Table]:
    """Read each file. Of two files, `--encoding` and `--sheet` apply to those that need them."""
    has_workbook = any(file.suffix.lower() in WORKBOOK_EXTENSIONS for file in files)
    tables = []
    for file, expected in zip(files, expected_columns, strict=True):
        own = inherit_input_options(options, file) if is_inherited or len(files) > 1 else options
        if has_workbook and file.suffix.lower() not in WORKBOOK_EXTENSIONS:
            own = replace(own, sheet=None)
        tables.append(read_rows(file, own, expected).table)
    return tables


def _resolve_choices(options: MatchOptions, tables: list[Table]) -> dict[str, Any]:
    """Return the column options that were given, under their stored keys."""
    all_columns = Table({name: [] for table in tables for name in table.names})
    choices = {
        "columns": split_names(options.columns, all_columns),
        "ignore": split_names(options.ignore, all_columns),
        "map": [_parse_mapping(entry, tables[0]) for entry in options.column_map or ()],
    }
    return {key: value for key, value in choices.items() if value}


def _parse_mapping(entry: str, first_table: Table) -> list[str]:
    """Split LEFT=RIGHT at the "=" that ends a column's name, or else at the first."""
    splits = [[entry[:i], entry[i + 1 :]] for i, character in enumerate(entry) if character == "="]
    if not splits or not all(splits[0]):
        raise InputError(f"--map takes LEFT=RIGHT, such as name=title, not {entry!r}")
    return next((names for names in splits if names[0] in first_table.columns), splits[0])


def _get_column_arguments(choices: dict[str, Any]) -> dict[str, Any]:
    return {
        "columns": choices.get("columns"),
        "ignore": choices.get("ignore", ()),
        "column_map": choices.get("map"),
    }


def _load_input_options(reading: dict[str, Any]) -> InputOptions:
    stored = reading.get("options", {})
    return InputOptions(**{name: stored.get(key) for key, name in STORED_INPUT_OPTIONS.items()})


def _describe_sources(
    reading: dict[str, Any], path: Path, files: list[Path], options: InputOptions
) -> dict[str, Any]:
    """Return `reading` updated for `files`. "digests" belong to the first "origins"."""
    current = {
        name: compute_file_digest(file)
        for file in files
        for name in get_relative_sources(path, file)
    }
    return reading | {
        "options": {key: getattr(options, name) for key, name in STORED_INPUT_OPTIONS.items()},
        "origins": list(dict.fromkeys([*current, *reading.get("origins", ())])),
        "digests": list(current.values()),
    }


def _describe_fields(matcher: Matcher) -> list[str]:
    lines = [f"compared: {', '.join(spec.name for spec in matcher.fields)}"]
    unused = [
        name
        for side, table in enumerate(matcher.tables)
        for name in table.names
        if not any(name in spec.columns[side] for spec in matcher.fields)
    ]
    return [*lines, f"left out: {', '.join(dict.fromkeys(unused))}"] if unused else lines


def _describe_links(matcher: Matcher) -> list[str]:
    if len(matcher.tables) == 1:
        return []
    hint = "; --one-to-one or --no-one-to-one overrules this" if matcher.one_to_one is None else ""
    return [f"links: {matcher.result.link_type}{hint}"]


def _describe_result(matcher: Matcher) -> list[str]:
    result, quality = matcher.result, matcher.estimate_quality()
    entities = result.fit.entities
    estimates = (
        f"{name} {value:.2f} ({low:.2f} to {high:.2f})"
        for name, value, (low, high) in (
            ("precision", quality.precision, quality.precision_interval),
            ("recall", quality.recall, quality.recall_interval),
        )
    )
    entity_count = f"{entities.count:,} {'entity' if entities.count == 1 else 'entities'}"
    advice = (
        "further answers would change little" if quality.can_stop else "answers would improve this"
    )
    return [
        *_describe_links(matcher),
        f"{entity_count}, {format_count(entities.pair_count, 'matched pair')}",
        f"expected {' and '.join(estimates)}; {advice}",
    ]
