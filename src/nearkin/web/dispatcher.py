"""Decode the page's messages and call their handlers, for both the server and the widget."""

import operator
import threading
from functools import partial, reduce
from pathlib import Path
from typing import Any

import msgspec

from nearkin.errors import NearkinError
from nearkin.web.handlers import answers, rows, transfer
from nearkin.web.protocol import Command, HandlerTable, Query, Reply, encode_reply
from nearkin.web.task import Session
from nearkin.web.tasks import create_task

STALE_REVISION_MESSAGE = (
    "the lesson was changed elsewhere. This page has caught up; look again and repeat."
)
STALE_TABLE_MESSAGE = "The lesson's rows have been replaced. Open the page again to see them."


class GetDataset(Query, tag="get_dataset"):
    """Ask for what is constant while the page is open: the task, the title and the columns."""


class GetStatus(Query, tag="get_status"):
    """Ask for the status. The reply is empty if `known_revision` is current."""

    known_revision: int | None = None


class MessageDispatcher:
    """Routes messages through one handler table. Commands are serialised; queries run in parallel.

    Parameters
    ----------
    session : Lesson or Matcher
    title : str, optional
        The page's title. Defaults to the stem of the session's file.
    """

    def __init__(self, session: Session, title: str | None = None) -> None:
        self.session = session
        self.title = title or (session.path.stem if session.path else "Lesson")
        self.task = create_task(session)
        shared_handlers = answers.HANDLERS | rows.HANDLERS | transfer.HANDLERS
        self.handlers: HandlerTable = {
            GetDataset: self._get_dataset,
            GetStatus: self._poll_status,
            **{kind: partial(handler, self.task) for kind, handler in shared_handlers.items()},
            **self.task.get_handlers(),
        }
        self._decoder = msgspec.json.Decoder(reduce(operator.or_, self.handlers))
        self._lock = threading.RLock()
        self._table_version = 0

    def handle_message(self, body: bytes | str) -> bytes:
        """Return the encoded reply to a JSON message. A rejected message gets an "error" key."""
        try:
            message = self._decoder.decode(body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return encode_reply({"error": f"the message is malformed: {error}"})
        try:
            return encode_reply(self._dispatch_message(message))
        except NearkinError as error:
            return encode_reply({"error": str(error)})

    def _dispatch_message(self, message: Any) -> Reply:
        if isinstance(message, Command | GetDataset | GetStatus):
            self._refresh_session()
        if message.table_version not in (None, self._table_version):
            return {"outdated": STALE_TABLE_MESSAGE}
        handler = self.handlers[type(message)]
        if isinstance(message, Query):
            return handler(message) or {}
        with self._lock:
            if message.revision != self.session.revision:
                return {"error": STALE_REVISION_MESSAGE, "status": self._get_status()}
            return (handler(message) or {}) | {"status": self._get_status()}

    def _refresh_session(self) -> None:
        with self._lock:
            self.session.refresh()
            if self.task.table is not self.task.previews.table:
                self.task.reload_rows()
                self._table_version += 1

    def _get_status(self) -> Reply:
        undo, redo = self.session.next_undo, self.session.next_redo
        return self.task.get_status() | {
            "nextUndo": undo and undo.description,
            "nextRedo": redo and redo.description,
        }

    def _poll_status(self, message: GetStatus) -> Reply:
        with self._lock:
            if message.known_revision == self.session.revision:
                return {}
            return {"status": self._get_status()}

    def _get_dataset(self, _: GetDataset) -> Reply:
        return {
            "dataset": {
                **self.task.previews.describe_table(),
                "task": self.task.name,
                "tableVersion": self._table_version,
                "title": self.title,
                "fileStem": Path(self.title).stem,
                "isStored": self.session.path is not None,
                **self.task.describe_dataset(),
            }
        }
