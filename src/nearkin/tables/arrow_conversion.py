"""Convert Arrow columns, from Parquet files and from frames, to table columns without loss."""

import datetime as dt
import json
import re
from decimal import Decimal

import numpy as np

from nearkin.tables.arrow import (
    arrow_to_numpy,
    create_scalar,
    get_null_mask,
    merge_chunks,
    pa,
    pc,
)
from nearkin.tables.cells import CellType, format_cell, get_cell_type
from nearkin.tables.columns import TextColumn, ValueColumn, VectorColumn
from nearkin.tables.number_parsing import is_missing_marker

# The NumPy unit in which pandas counts the periods of each frequency since 1970.
_PERIOD_UNITS = {"Y": "Y", "A": "Y", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s"}
_PERIOD_UNITS |= {"H": "h", "T": "m", "S": "s", "ms": "ms", "us": "us", "ns": "ns"}
# Arrow cannot take rows of these types without the other rows' values, or write them to Parquet.
_UNSUPPORTED_SOURCE_TYPE = re.compile(
    r"(?:string_view|binary_view|month_day_nano_interval)(?![\w:])|(?:dictionary|list_view|run_end_encoded)<"
)
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")


def convert_arrow_column(
    cells: pa.ChunkedArray | pa.Array, field: pa.Field | None = None
) -> TextColumn | ValueColumn | VectorColumn:
    """Convert a column. `field` carries the metadata of an unregistered extension type."""
    types = pa.types
    if "dictionary<" in str(cells.type):  # A dictionary would keep the values of removed rows.
        # Arrow cannot decode a dictionary of string views, so its values are converted first.
        for decode in (False, True):
            cells = cells.cast(_replace_dictionaries(cells.type, decode))
    if _is_string(cells.type):
        strings = merge_chunks(cells.cast(pa.large_string()))
        return TextColumn(_fill_empty(strings), get_null_mask(strings), CellType.TEXT)
    array, metadata = merge_chunks(cells), _get_extension_metadata(cells.type, field)
    nulls = get_null_mask(array)
    if metadata is None and _is_plain(array.type):
        values = _get_values(array, nulls)
        has_nan = values.dtype.kind == "f" and np.isnan(values).any()
        return ValueColumn(values, nulls, _wrap_source(array, None) if has_nan else None)
    source = _wrap_source(array, metadata)
    if types.is_temporal(array.type) and not types.is_interval(array.type):
        return ValueColumn(_get_values(array, nulls), nulls, source)
    if types.is_decimal(array.type):
        strings = array.cast(pa.large_string())
        if not pc.any(pc.match_substring(strings, "E")).as_py():  # As in 0E-10.
            return TextColumn(_fill_empty(strings), nulls, CellType.NUMBER, source)
    storage = array.storage if isinstance(array, pa.ExtensionArray) else array
    if (frequency := _get_period_frequency(array.type, metadata)) is not None:
        periods = _format_periods(_get_values(storage, nulls), frequency)
        texts = np.where(False if nulls is None else nulls, "", periods).tolist()
        return TextColumn(texts, nulls, CellType.TEXT, source)
    if (vectors := _convert_lists(storage, source)) is not None:
        return vectors if storage is array else VectorColumn(vectors.values, source)
    objects = array.to_pylist()
    cell_type = get_cell_type(type(next((cell for cell in objects if cell is not None), "")))
    texts = ["" if cell is None else format_cell(cell, cell_type) for cell in objects]
    return TextColumn(texts, nulls, cell_type, source)


def attach_arrow_source(column: TextColumn) -> TextColumn:
    """Give typed cells an Arrow type, if one holds them all; a marker such as n/a becomes null."""
    cells, cell_types = column.to_objects(), column.get_cell_types()
    for row in np.flatnonzero(cell_types <= CellType.TEXT).tolist():
        if cells[row] is not None and not is_missing_marker(cells[row]):
            return column
        cells[row] = None
    python_types = {type(cell) for cell in cells if cell is not None}
    if Decimal in python_types and python_types <= {Decimal, int, float}:
        cells = [None if cell is None else Decimal(str(cell)) for cell in cells]
    elif python_types == {dt.date, dt.datetime}:
        cells = [dt.datetime.combine(c, dt.time()) if type(c) is dt.date else c for c in cells]
    elif len(python_types) != 1 and python_types != {int, float}:
        return column
    try:
        array = pa.array(cells)
        # Arrow would coerce [1, True], and give all records the same keys.
        if array.to_pylist() != cells or "struct" in str(array.type):
            return column
    except pa.ArrowException, OverflowError, TypeError, UnicodeError:
        return column
    return TextColumn(column.array, column.nulls, column.cell_types, _wrap_source(array, None))


def _replace_dictionaries(arrow_type: pa.DataType, decode: bool) -> pa.DataType:
    """Give each dictionary, at any depth, large strings; with `decode`, its value type instead."""
    if isinstance(arrow_type, pa.DictionaryType):
        value_type = (
            pa.large_string() if _is_string(arrow_type.value_type) else arrow_type.value_type
        )
        return value_type if decode else pa.dictionary(arrow_type.index_type, value_type)
    children = map(arrow_type.field, range(arrow_type.num_fields))
    fields = [child.with_type(_replace_dictionaries(child.type, decode)) for child in children]
    if isinstance(arrow_type, pa.StructType):
        return pa.struct(fields)
    if isinstance(arrow_type, pa.MapType):
        return pa.map_(*fields[0].type)
    if isinstance(arrow_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.large_list(fields[0])
    return arrow_type


def _is_string(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())


def _is_number(arrow_type: pa.DataType) -> bool:
    types = pa.types
    return types.is_integer(arrow_type) or types.is_floating(arrow_type) or arrow_type == pa.bool_()


def _is_plain(arrow_type: pa.DataType) -> bool:
    """Whether a NumPy dtype stands for exactly this type."""
    if pa.types.is_timestamp(arrow_type):
        return arrow_type.tz is None
    return _is_number(arrow_type) or pa.types.is_duration(arrow_type) or arrow_type == pa.date32()


def _fill_empty(strings: pa.Array) -> pa.Array:
    return strings.fill_null(create_scalar("")) if strings.null_count else strings


def _get_values(array: pa.Array, nulls: np.ndarray | None) -> np.ndarray:
    """Return a copy, since a frame may share its buffers, with 0 in the null slots."""
    values = arrow_to_numpy(array).copy()
    if nulls is not None:
        values[nulls] = np.zeros((), values.dtype)
    return values


def _wrap_source(array: pa.Array, metadata: dict[bytes, bytes] | None) -> pa.Table | None:
    if _UNSUPPORTED_SOURCE_TYPE.search(str(array.type)):
        return None
    schema = pa.schema([pa.field("cells", array.type, metadata=metadata)])
    return pa.Table.from_arrays([pa.concat_arrays([array])], schema=schema)


def _get_extension_metadata(
    arrow_type: pa.DataType, field: pa.Field | None
) -> dict[bytes, bytes] | None:
    metadata = None if field is None or field.type != arrow_type else field.metadata
    return metadata if metadata and b"ARROW:extension:name" in metadata else None


def _get_period_frequency(
    arrow_type: pa.DataType, metadata: dict[bytes, bytes] | None
) -> str | None:
    if metadata is not None and metadata[b"ARROW:extension:name"] == b"pandas.period":
        return json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    if isinstance(arrow_type, pa.ExtensionType) and arrow_type.extension_name == "pandas.period":
        return arrow_type.freq
    return None


def _format_periods(ordinals: np.ndarray, frequency: str) -> np.ndarray:
    """Return pandas periods as text, without pandas. A week is shown as its first day."""
    base, _, anchor = frequency.lstrip("0123456789").partition("-")
    if base == "Q":
        return (ordinals // 4 + 1970).astype(str) + "Q" + (ordinals % 4 + 1).astype(str)
    if base == "W":  # Ordinal 1 is the week that ends in the seven days from 1969-12-29 on.
        last_day = 7 * ordinals - 10 + _WEEKDAYS.index(anchor) + (0 if anchor == "SUN" else 7)
        return (last_day - 6).astype("M8[D]").astype(str)
    if base == "B":
        return np.busday_offset(np.datetime64("1970-01-01"), ordinals).astype(str)
    return np.strings.replace(ordinals.astype(f"M8[{_PERIOD_UNITS[base]}]").astype(str), "T", " ")


def _convert_lists(array: pa.Array, source: pa.Table | None) -> VectorColumn | None:
    """Return lists of numbers as vectors, if all that are not null have the same length."""
    list_types = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    if not (isinstance(array.type, list_types) and _is_number(array.type.value_type)):
        return None
    lengths = arrow_to_numpy(pc.list_value_length(array).drop_null())
    if not len(lengths) or not lengths.min() == lengths.max() > 0:
        return None
    elements = array.flatten()
    element_nulls, nulls = get_null_mask(elements), get_null_mask(array)
    values = _get_values(elements, element_nulls).reshape(len(lengths), -1)
    if element_nulls is None and nulls is None:
        return VectorColumn(values)
    padded = np.full((len(array), values.shape[1]), np.nan, np.result_type(values, np.float32))
    if element_nulls is not None:
        values = np.where(element_nulls.reshape(values.shape), np.nan, values)
    padded[slice(None) if nulls is None else ~nulls] = values
    return VectorColumn(padded, source)
