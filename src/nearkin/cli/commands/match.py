"""The `match` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nearkin.cli.options import (
    FileArgument,
    FormOption,
    InputOptions,
    MatchOptions,
    NoBrowserOption,
    OutputOption,
    PortOption,
)


def match_records(
    file: FileArgument,
    other: Annotated[
        Path | None, Argument(metavar="[OTHER]", help="A second file, to link FILE with.")
    ] = None,
    *,
    lesson: Annotated[
        Path | None,
        Option(metavar="X.lesson", help="Where to keep the answers. Default: beside FILE."),
    ] = None,
    match_options: MatchOptions,
    output: OutputOption = None,
    form: FormOption = None,
    port: PortOption = None,
    no_browser: NoBrowserOption = False,
    input_options: InputOptions,
) -> None:
    """Find the duplicate records of one file, or link two files.

    It opens a page that asks "same or different?", and saves each answer at once. With -o, it
    writes the result from the answers so far, if any, and exits. Run it again to go on, even if the
    files have been sorted or extended since.

    \b
      nearkin match customers.csv
      nearkin match customers.csv -o clean.xlsx --form entities
      nearkin match shop.csv supplier.csv --map name=title --one-to-one
    """
    from nearkin.cli.matching import MatchRequest, serve_matches, write_matches

    files = [file] if other is None else [file, other]
    request = MatchRequest(files, lesson, match_options, input_options)
    if output is None and form is None:
        serve_matches(request, port, browser=not no_browser)
    else:
        write_matches(request, output, form)
