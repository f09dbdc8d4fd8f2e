"""Register the commands, and map every outcome to a one-line message and an exit code."""

import gc
import os
import re
import sys
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from nearkin.cli.commands import demo, index, match, search, teach
from nearkin.cli.messages import print_message
from nearkin.cli.options import NEGATIVE_NUMBERS, expand_option_groups
from nearkin.errors import NearkinError

EXIT_INPUT_ERROR, EXIT_USAGE_ERROR = 1, 2
# What a shell reports for a process that SIGINT or SIGPIPE has ended.
EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 130, 141

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run_demo,
    "teach": teach.teach_lesson,
    "match": match.match_records,
    "export": teach.export_groups,
    "index": index.build_index,
    "search": search.search_items,
    "pairs": search.find_pairs,
    "pivots": search.choose_pivots,
    "add": index.add_items,
    "remove": index.remove_items,
    "info": index.print_info,
}

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,  # Importing Rich would take longer than everything else in `--help`.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for name, command in COMMANDS.items():
    app.command(name)(expand_option_groups(command))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from nearkin import __version__

        print(f"nearkin {__version__}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Teach a distance with a few answers, then search it exactly.

    A FILE is CSV, TSV, XLSX, Parquet, JSON Lines, text with one item a line, .npy, a directory of
    images or texts, or - for standard input. Each command's --help has examples.

    \b
      nearkin teach penguins.csv --clusters 3
      nearkin export penguins.lesson -o groups.xlsx
      nearkin match customers.csv
      nearkin search names.txt "Jon Smith" -k 5
      nearkin pairs names.txt --radius 2
    """


def run_command(arguments: list[str]) -> int:
    """Run one command, and return its exit code."""
    # The parser would take a query such as -33.9,151.2 for options, unless a space precedes it.
    arguments = [f" {a}" if re.fullmatch(NEGATIVE_NUMBERS, a) else a for a in arguments]
    try:
        exit_code = app(arguments or ["--help"], prog_name="nearkin", standalone_mode=False)
        sys.stdout.flush()
        return exit_code or 0
    except KeyboardInterrupt, typer.Abort:
        return EXIT_INTERRUPTED
    except (BrokenPipeError, SystemExit) as error:
        # Typer converts a BrokenPipeError to SystemExit.
        if isinstance(error, SystemExit) and not isinstance(error.__context__, BrokenPipeError):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # The flush at exit would fail again.
        return EXIT_BROKEN_PIPE
    except typer.TyperException as error:
        command_path = getattr(getattr(error, "ctx", None), "command_path", "nearkin")
        print_message(f"nearkin: {error.format_message()} (see {command_path} --help)")
        return EXIT_USAGE_ERROR
    except (NearkinError, OSError) as error:
        print_message(f"nearkin: {error}")
    except MemoryError:
        print_message("nearkin: out of memory; try fewer rows, columns or results")
    return EXIT_INPUT_ERROR


def main() -> NoReturn:
    # CSV in a pipe is UTF-8 with untranslated line ends on every platform.
    settings = {} if sys.stdout.isatty() else {"encoding": "utf-8", "newline": ""}
    sys.stdout.reconfigure(errors="replace", **settings)  # type: ignore[union-attr]
    # Imports create many long-lived objects. Scanning them for cycles, during the run and again at
    # exit, would be a large share of a short run.
    gc.set_threshold(200_000)
    exit_code = run_command(sys.argv[1:])
    if "torch" in sys.modules:
        # Finalizing PyTorch takes a second, and after `gc.freeze` it prints a report of leaks.
        # Every file has been closed by now.
        sys.stdout.flush()
        os._exit(exit_code)
    gc.freeze()
    sys.exit(exit_code)
