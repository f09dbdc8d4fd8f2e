"""The arguments and options that several commands share, each declared once."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

NEGATIVE_NUMBERS = r"-\.?\d[-+\d.,;eE ]*"

FileArgument = Annotated[
    Path, Argument(metavar="FILE", help="A data file or directory, or - for standard input.")
]
SourceArgument = Annotated[
    Path, Argument(metavar="SOURCE", help="An index (.nk), or a data file or directory.")
]
IndexArgument = Annotated[Path, Argument(metavar="X.nk", help="An index.")]
OutputOption = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="OUT",
        help="Write to a .csv, .tsv, .xlsx, .parquet or .jsonl file.",
    ),
]
PortOption = Annotated[
    int | None, Option(min=0, max=65535, metavar="N", help="Serve the page on this port.")
]
NoBrowserOption = Annotated[bool, Option("--no-browser", help="Only print the page's address.")]
FormOption = Annotated[
    Literal["rows", "pairs", "entities"] | None,
    Option(
        metavar="rows|pairs|entities",
        help="For matches: each record with its entity, matched pairs side by side, or one row for "
        "each entity. Default: rows for one file, pairs for two.",
    ),
]


@dataclass(frozen=True)
class MetricOptions:
    """Which distance to use."""

    metric: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="features (every column, scaled), euclidean, manhattan, chebyshev, minkowski, "
            "cosine, inner_product, haversine (km), levenshtein (edits), hamming, jaccard or "
            "tanimoto. Default: chosen by the data.",
        ),
    ] = None
    p: Annotated[
        float | None, Option("--p", metavar="P", help="The order of minkowski, at least 1.")
    ] = None
    packed: Annotated[
        bool, Option("--packed", help="Each number is a byte of 8 bits, as from numpy.packbits.")
    ] = False
    lesson: Annotated[
        Path | None, Option(metavar="X.lesson", help="Use the distance that a lesson taught.")
    ] = None

    def get_parameters(self) -> dict[str, Any]:
        """Return the metric's parameters that were given, as keywords of `Index`."""
        return ({} if self.p is None else {"p": self.p}) | ({"packed": True} if self.packed else {})


@dataclass(frozen=True)
class ColumnOptions:
    """Which columns to compare, and how."""

    columns: Annotated[
        list[str] | None, Option(metavar="A,B", help="Compare only these columns.")
    ] = None
    ignore: Annotated[list[str] | None, Option(metavar="A,B", help="Exclude these columns.")] = None
    role: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=ROLE", help="Use a column as number, category, date, text or id."),
    ] = None
    model: Annotated[
        str | None,
        Option(
            metavar="auto|none|NAME",
            help="A pretrained model for text or images: a Hugging Face name or a directory. "
            "Default: auto, which uses one for photographs and, in teach, for English prose.",
        ),
    ] = None
    weight: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=W", help="Count a column W times. Default: 1 each."),
    ] = None


@dataclass(frozen=True)
class MatchOptions:
    """What to compare, and how the records of two files may link."""

    column_map: Annotated[
        list[str] | None,
        Option(
            "--map",
            metavar="LEFT=RIGHT",
            help="Pair a column of FILE with one of OTHER; repeat a name to join several. "
            "Default: by name and content.",
        ),
    ] = None
    one_to_one: Annotated[
        bool | None,
        Option(
            "--one-to-one/--no-one-to-one",
            help="Whether a record links to at most one of the other file. Default: learned.",
        ),
    ] = None
    columns: Annotated[
        list[str] | None, Option(metavar="A,B", help="Compare only these columns.")
    ] = None
    ignore: Annotated[list[str] | None, Option(metavar="A,B", help="Exclude these columns.")] = None


@dataclass(frozen=True)
class InputOptions:
    """How to read a file where it is ambiguous."""

    previews: Annotated[
        Path | None,
        Option(metavar="FILE", help="A table or directory with the item of each embedding."),
    ] = None
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="The sheet of a workbook. Default: the first.")
    ] = None
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Such as cp1252 or cp932. Default: UTF-8.")
    ] = None
    separator: Annotated[
        str | None, Option(metavar="CHAR", help="Between cells: a character, tab or none.")
    ] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row holds the names.")
    ] = None
    decimal: Annotated[
        str | None, Option(metavar=".|,", help="The decimal mark, if 1,234 could be either.")
    ] = None
    dates: Annotated[
        str | None, Option(metavar="dmy|mdy", help="The order in dates such as 01/02/2024.")
    ] = None
    skip_rows: Annotated[
        int | None, Option(min=0, metavar="N", help="Skip this many lines above the table.")
    ] = None
    image_directory: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Where a column's image paths start. Default: beside the table."
        ),
    ] = None


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` so that Typer sees the fields of each dataclass parameter as options.

    Typer has no option groups, so the wrapper declares a flattened signature.
    """
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if is_dataclass(parameter.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def call_command(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})
        command(**values)

    flattened = [
        field.replace(kind=field.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        for field in (fields[name].values() if name in groups else [parameter])
    ]
    call_command.__signature__ = inspect.Signature(flattened)  # type: ignore[attr-defined]
    call_command.__annotations__ = {field.name: field.annotation for field in flattened}
    return call_command
