"""Format counts and lists of names for messages."""

from collections.abc import Sequence

MAX_LISTED_NAMES = 12


def format_count(count: int, noun: str) -> str:
    """Return a text such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_names(names: Sequence[str]) -> str:
    """Quote the first `MAX_LISTED_NAMES` names and count the others."""
    omitted_count = len(names) - MAX_LISTED_NAMES
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(map(repr, names[:MAX_LISTED_NAMES])) + suffix
