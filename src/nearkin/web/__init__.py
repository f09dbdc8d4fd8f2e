"""The teaching page, served to a browser tab or displayed as a notebook widget."""

from typing import TYPE_CHECKING, Any

from nearkin.errors import MissingExtraError
from nearkin.web.server import Server, serve
from nearkin.web.task import Session

if TYPE_CHECKING:
    from anywidget import AnyWidget

__all__ = ["Server", "create_mime_bundle", "create_widget", "serve"]


def create_widget(session: Session) -> AnyWidget:
    """Return the page as a notebook widget. It opens no port, so the kernel may be remote.

    Parameters
    ----------
    session : Lesson or Matcher
        What the page teaches.

    Raises
    ------
    MissingExtraError
        If the `notebook` extra is not installed.
    """
    try:
        from nearkin.web.widget import PageWidget
    except ModuleNotFoundError as error:
        raise MissingExtraError("the widget needs anywidget: install nearkin[notebook]") from error
    return PageWidget(session)


def create_mime_bundle(session: Session, **options: Any) -> Any:
    """Return the value of `_repr_mimebundle_`: the widget, with a plain-text alternative.

    Parameters
    ----------
    session : Lesson or Matcher
        What the page teaches.
    **options
        The `include` and `exclude` arguments of IPython's display protocol.
    """
    try:
        data, metadata = create_widget(session)._repr_mimebundle_(**options) or ({}, {})
    except MissingExtraError:
        hint = "Open its page with .show(), or install nearkin[notebook] to see it in a notebook."
        return {"text/plain": f"{session!r}\n{hint}"}
    return data | {"text/plain": repr(session)}, metadata
