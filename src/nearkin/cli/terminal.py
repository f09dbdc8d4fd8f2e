"""Print result tables on a terminal."""

from collections.abc import Iterable

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from nearkin.cli.messages import escape_control_characters, print_message
from nearkin.tables.columns import ValueColumn
from nearkin.tables.table import Table

# More rows would scroll out of view, and wider cells would wrap.
MAX_ROWS, MAX_CELL_WIDTH = 200, 48
# A column is omitted rather than truncated below this width.
MIN_CELL_WIDTH = 12
COLUMN_PADDING = 3


def print_tables(batches: Iterable[Table]) -> None:
    """Print the first `MAX_ROWS` rows, and as many columns as fit."""
    leading_batches: list[Table] = []
    for batch in batches:
        leading_batches.append(batch.take_rows(slice(MAX_ROWS + 1)))
        if sum(map(len, leading_batches)) > MAX_ROWS:
            break
    table = Table.concat_rows(leading_batches)
    names = [name for name, column in table.columns.items() if column.kind in ("texts", "values")]
    console = Console()
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    remaining_width, columns = console.width, []
    for name in names:
        cells = [name, *_format_cells(table, name)]
        cells = [escape_control_characters(cell[: 2 * MAX_CELL_WIDTH]) for cell in cells]
        width = min(max(map(cell_len, cells)), MAX_CELL_WIDTH)
        if remaining_width < min(width, MIN_CELL_WIDTH):
            break
        grid.add_column(
            Text(cells[0]),
            width=min(width, remaining_width),
            no_wrap=True,
            justify="right" if isinstance(table.columns[name], ValueColumn) else "left",
        )
        remaining_width -= width + COLUMN_PADDING
        columns.append(cells[1 : MAX_ROWS + 1])
    for row in zip(*columns, strict=True):
        grid.add_row(*map(Text, row))
    console.print(grid)
    limits = []
    if len(table) > MAX_ROWS:
        limits.append(f"the first {MAX_ROWS} rows")
    if len(columns) < len(names):
        limits.append(f"{len(columns)} of {len(names)} columns")
    if limits:
        print_message(f"Showing {' and '.join(limits)}; -o FILE or a pipe gives everything.")
    elif not len(table):
        print_message("Nothing found.")


def _format_cells(table: Table, name: str) -> list[str]:
    column = table.columns[name]
    if isinstance(column, ValueColumn) and column.values.dtype.kind == "f":
        return ["" if number != number else f"{number:.6g}" for number in table.get_numbers(name)]
    return table.get_strings(name)
