"""Choose among the named parts of a file: sheets, arrays or lists of records."""

from nearkin.errors import InputError
from nearkin.formatting import format_names
from nearkin.tables.ambiguity import AmbiguousInputError
from nearkin.tables.text_normalization import normalize_name


def find_sheet(names: list[str], requested: str) -> str | None:
    """Return the name that equals `requested`, whatever its case and spacing."""
    if requested in names:
        return requested
    return next((name for name in names if normalize_name(name) == normalize_name(requested)), None)


def resolve_sheet(names: list[str], requested: str, location: object) -> str:
    if (name := find_sheet(names, requested)) is None:
        raise InputError(f"{location} has no sheet {requested!r}; it has {format_names(names)}")
    return name


def describe_sheet_choice(names: list[str], chosen: str) -> list[str]:
    others = [name for name in names if name != chosen]
    if not others:
        return []
    return [f"read the sheet {chosen!r}; --sheet picks one of {format_names(others)}"]


def create_sheet_error(reason: str, names: list[str]) -> AmbiguousInputError:
    hint = f"choose one of {format_names(names)} with --sheet"
    return AmbiguousInputError(f"{reason}; {hint}", reason, "sheet", names)
