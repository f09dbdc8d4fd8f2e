"""Find which column is the latitude and which is the longitude."""

import numpy as np

from nearkin.errors import InputError
from nearkin.features.identifiers import is_id_column, split_name_words
from nearkin.formatting import format_names
from nearkin.tables.table import Table

_LATITUDE_WORDS = {
    "lat",
    "latitude",
    "latitud",
    "latitudine",
    "breitengrad",
    "緯度",
    "纬度",
    "широта",
}
_LONGITUDE_WORDS = {"lon", "lng", "long", "longitude", "longitud", "longitudine", "längengrad"}
_LONGITUDE_WORDS |= {"laengengrad", "経度", "经度", "долгота"}


def find_coordinate_columns(table: Table) -> list[str] | None:
    """Return the latitude and longitude columns, in that order, if their names identify them."""
    return _match_names(table.names, _LATITUDE_WORDS, _LONGITUDE_WORDS)


def select_coordinate_columns(
    table: Table, candidates: list[str], is_order_given: bool = False
) -> list[str]:
    """Return the latitude and longitude among `candidates`, or refuse if they are ambiguous.

    `is_order_given` says that the caller listed them, for which latitude first is documented. A
    column of vectors holds both, in that order.
    """
    if named := _match_names(candidates, _LATITUDE_WORDS, _LONGITUDE_WORDS):
        return named
    if vectors := [name for name in candidates if table.infer_content(name) == "vector"]:
        return vectors
    names = [name for name in candidates if table.infer_content(name) == "number"]
    if len(names) > 2:
        ids = [name for name in names if is_id_column(table, name, "number", for_named_metric=True)]
        names = [name for name in names if name not in ids]
    if len(names) != 2:
        raise InputError(
            f"haversine needs a latitude and a longitude, not {format_names(names or candidates)}; "
            "name them with --columns LAT,LON"
        )
    if not table.named or all(name.isdecimal() for name in names):
        return names
    latitudes = [n for n in names if _LATITUDE_WORDS & _split_words(n)]
    longitudes = [n for n in names if _LONGITUDE_WORDS & _split_words(n)]
    if len(latitudes) + len(longitudes) == 1:  # One understood name settles both.
        return names if latitudes == names[:1] or longitudes == names[1:] else names[::-1]
    axes = _match_names(names, {"y"}, {"x"})  # The convention of GIS software.
    if is_order_given and not axes:
        return names
    exceeds_90 = {name: bool((np.abs(table.get_numbers(name)) > 90).any()) for name in names}
    if sum(exceeds_90.values()) == 1:
        return sorted(names, key=exceeds_90.__getitem__)
    if axes:
        return axes
    raise InputError(
        f"cannot tell which of {format_names(names)} is the latitude; name the columns lat and "
        "lon, or list them as latitude, then longitude (--columns LAT,LON)"
    )


def _split_words(name: str) -> set[str]:
    return {word.rstrip("0123456789") for word in split_name_words(name)}


def _match_names(names: list[str], latitude: set[str], longitude: set[str]) -> list[str] | None:
    matches = [[n for n in names if words & _split_words(n)] for words in (latitude, longitude)]
    is_unique = len(matches[0]) == len(matches[1]) == 1 and matches[0] != matches[1]
    return [matches[0][0], matches[1][0]] if is_unique else None
