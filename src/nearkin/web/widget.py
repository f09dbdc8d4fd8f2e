"""The page as a notebook widget, whose messages use the widget's comm channel instead of HTTP."""

import json
from typing import Any, override

from anywidget import AnyWidget
from IPython.core.getipython import get_ipython

from nearkin.web.assets import STYLESHEET_NAME, read_assets
from nearkin.web.dispatcher import MessageDispatcher
from nearkin.web.protocol import encode_reply
from nearkin.web.task import Session

# A widget is a single module without a base URL, so each relative import becomes a blob URL.
_LOADER_SOURCE = r"""
const moduleUrls = {};
function getModuleUrl(path) {
  const resolvePath = (relative) => new URL(relative, `file:///${path}`).pathname.slice(1);
  const rewriteImport = (_, relative) => `from "${getModuleUrl(resolvePath(relative))}"`;
  return (moduleUrls[path] ??= URL.createObjectURL(
    new Blob([ASSETS[path].replace(/from "(\.[\w./]+\.js)"/g, rewriteImport)],
      { type: "text/javascript" })));
}
const { renderWidget } = await import(getModuleUrl("notebook.js"));
export default { render: (context) => renderWidget(context, ASSETS[STYLESHEET_NAME]) };
"""


class PageWidget(AnyWidget):
    """Displays the page of `session`, a `Lesson` or a `Matcher`."""

    _esm = (
        f"const ASSETS = {json.dumps(read_assets())};\n"
        f"const STYLESHEET_NAME = {json.dumps(STYLESHEET_NAME)};{_LOADER_SOURCE}"
    )

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._dispatcher = MessageDispatcher(session)
        self.on_msg(self._handle_request)
        self._shell = get_ipython()
        if self._shell is not None:
            self._shell.events.register("post_run_cell", self._request_poll)

    def _handle_request(self, _: AnyWidget, content: dict[str, Any], buffers: list[bytes]) -> None:
        frame = encode_reply({"error": "Python failed; the notebook's log has the details."})
        try:
            frame = self._dispatcher.handle_message(content["body"])
        finally:  # Every request gets a reply, even if its handler raises.
            self.send({"requestId": content["requestId"]}, [frame])

    def _request_poll(self, _: object) -> None:
        """Make the page poll the status, since the cell may have changed the session."""
        self.send({})

    @override
    def close(self) -> None:
        # `__del__` also calls this after a failed `__init__`.
        shell, self._shell = getattr(self, "_shell", None), None
        if shell is not None:
            shell.events.unregister("post_run_cell", self._request_poll)
        super().close()
