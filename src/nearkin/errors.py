"""The exceptions that nearkin raises. Each is also the corresponding built-in exception."""

from typing import Self, SupportsIndex


class NearkinError(Exception):
    """Base class of every exception that nearkin raises deliberately.

    Parameters
    ----------
    *args
        The message, as for any exception.
    row_index : int, optional
        The input row that caused the error. It replaces the first ``{row}`` in the message.

    Attributes
    ----------
    row_index : int or None
    """

    row_index: int | None = None

    def __init__(self, *args: object, row_index: SupportsIndex | None = None) -> None:
        if row_index is not None:
            self.row_index, self._template = int(row_index), str(args[0])
            args = (self._template.replace("{row}", str(self.row_index), 1),)
        super().__init__(*args)

    def with_row_offset(self, offset: int) -> Self:
        """Return this error as it applies to an input that has `offset` more rows at its start."""
        if self.row_index is None:
            return self
        return type(self)(self._template, row_index=self.row_index + offset)


class InputError(NearkinError, ValueError):
    """An invalid value, such as NaN, a wrong dimension or a negative radius."""


class InputTypeError(NearkinError, TypeError):
    """An argument of the wrong type, such as one string instead of a list of strings."""


class UnknownIdError(NearkinError, IndexError):
    """An id that is out of range or was removed."""


class MetricError(NearkinError, ValueError):
    """A distance that is unknown, is not a metric, or failed when called."""


class TooLargeError(NearkinError, MemoryError):
    """An input or a result that exceeds a documented limit."""

    def __new__(cls, *args: object, **_: object) -> Self:
        # `MemoryError.__new__` refuses this class, and Dask's unpickler calls `__new__` directly.
        return Exception.__new__(cls, *args)


class FormatError(NearkinError, ValueError):
    """A stored file that is damaged, of another format, or from a newer version."""


class FileError(NearkinError, OSError):
    """A file that cannot be read or written, or a connection that cannot be made."""


class MissingExtraError(NearkinError, ImportError):
    """A feature whose optional dependency is not installed."""
