"""The error for input that can be read in several ways."""

from collections.abc import Sequence

from nearkin.errors import InputError


class AmbiguousInputError(InputError):
    """Input with several plausible readings, of which the caller must choose one.

    Attributes
    ----------
    reason : str
        What is ambiguous, without a path or a command-line option.
    option : str
        The field of `ReadOptions` that settles it.
    choices : tuple
        Plausible values of that field.
    """

    def __init__(
        self, message: str, reason: str = "", option: str = "", choices: Sequence[object] = ()
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.option = option
        self.choices = tuple(choices)
