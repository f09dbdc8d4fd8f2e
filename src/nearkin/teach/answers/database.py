"""The `.lesson` file: one SQLite database with a journal of events and a few large parts."""

import hashlib
import io
import os
import re
import sqlite3
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from nearkin.errors import FileError, FormatError
from nearkin.storage.archive import State, read_archive, write_archive
from nearkin.storage.atomic_write import replace_atomically
from nearkin.storage.file_lock import lock_file
from nearkin.storage.paths import resolve_path, validate_path

APPLICATION_ID = int.from_bytes(b"NKLS")
FORMAT_VERSION = 2

# SQLite keeps no checksums. `head` holds one of all the events, and each part's ZIP has its own.
SCHEMA = [
    "CREATE TABLE events (revision INTEGER PRIMARY KEY, event TEXT NOT NULL)",
    "CREATE TABLE head (digest BLOB NOT NULL)",
    "CREATE TABLE parts (name TEXT NOT NULL, bytes BLOB NOT NULL)",
]

DATASET_PART = "rows"
RESULT_PART = "outcome"

CHUNK_BYTES = 2**26  # A part is split into chunks, since SQLite limits a value to 1 GB.
BUSY_TIMEOUT_SECONDS = 60.0  # For another process to finish its change.


class JournalPosition(NamedTuple):
    """A prefix of the journal: its number of events, and the SHA-256 chain over them."""

    revision: int = 0
    digest: bytes = b""

    def advance_past(self, event_text: str) -> JournalPosition:
        digest = hashlib.sha256(self.digest + event_text.encode()).digest()
        return JournalPosition(self.revision + 1, digest)


class LessonDatabase:
    """One connection. Every call belongs inside `begin_read` or `begin_write`, on one thread."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = validate_path(path)
        if not self.path.is_file():
            cause = "it is a directory" if self.path.is_dir() else "there is no such file"
            raise FileError(f"cannot open {self.path}: {cause}")
        # SQLite takes no host in a URI, so a Windows network path goes after an empty one.
        uri = re.sub("^file://(?!/)", "file:////", self.path.resolve().as_uri())
        with self._translate_errors("open"):
            self.connection = sqlite3.connect(
                f"{uri}?mode=rw",
                uri=True,
                timeout=BUSY_TIMEOUT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        database = cls(path)
        try:
            database._set_pragmas()
            with database.begin_read():
                database._validate_schema()
        except BaseException:
            database.close()
            raise
        return database

    @classmethod
    def create(cls, path: str | os.PathLike[str], rows: State, events: Iterable[str]) -> Self:
        with lock_file(path):
            reject_existing_path(path)
            with replace_atomically(path, private=True) as temporary_path:
                # SQLite would roll the journal of a killed and deleted lesson into the new one.
                for name in (resolve_path(path), temporary_path):
                    Path(f"{name}-journal").unlink(missing_ok=True)
                with closing(cls(temporary_path)) as database:
                    database.path = Path(path)
                    database._initialize_tables(rows, events)
        return cls.open(path)

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def begin_read(self) -> Iterator[None]:
        with self._run_transaction("BEGIN", "read"):
            yield

    @contextmanager
    def begin_write(self) -> Iterator[None]:
        """Exclude other writers. On exit without an error, the change has been synced to disk."""
        with self._run_transaction("BEGIN IMMEDIATE", "write"):
            yield

    def read_events(self, position: JournalPosition) -> tuple[list[str], JournalPosition]:
        """Return the JSON of the events after `position`, and the position after them."""
        query = "SELECT event FROM events WHERE revision > ? ORDER BY revision"
        texts = [str(text) for (text,) in self.connection.execute(query, (position.revision,))]
        for text in texts:
            position = position.advance_past(text)
        if self.connection.execute("SELECT digest FROM head").fetchall() != [(position.digest,)]:
            raise self.create_damage_error("its answers do not match their checksum")
        return texts, position

    def append_events(self, position: JournalPosition, texts: Iterable[str]) -> JournalPosition:
        """Write events at the end of the journal, which is `position`, and return the new end."""
        for text in texts:
            position = position.advance_past(text)
            self.connection.execute("INSERT INTO events VALUES (?, ?)", (position.revision, text))
        self.connection.execute("UPDATE head SET digest = ?", (position.digest,))
        # A version 1 file is a valid version 2 file, but release 0.1.0 cannot read the new events.
        if self._read_pragma("user_version") != FORMAT_VERSION:
            self.connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        return position

    def delete_part(self, name: str) -> None:
        self.connection.execute("DELETE FROM parts WHERE name = ?", (name,))

    def read_part(self, name: str) -> State | None:
        query = "SELECT CAST(bytes AS BLOB) FROM parts WHERE name = ? ORDER BY rowid"
        buffer = io.BytesIO()
        for (chunk,) in self.connection.execute(query, (name,)):
            buffer.write(chunk or b"")
        return read_archive(buffer, str(self.path)) if buffer.tell() else None

    def write_part(self, name: str, state: State) -> None:
        buffer = io.BytesIO()
        write_archive(buffer, state)
        self.delete_part(name)
        view = buffer.getbuffer()
        chunks = (
            (name, view[start : start + CHUNK_BYTES]) for start in range(0, len(view), CHUNK_BYTES)
        )
        self.connection.executemany("INSERT INTO parts VALUES (?, ?)", chunks)

    def create_damage_error(self, cause: object) -> FormatError:
        return FormatError(f"{self.path} is cut off or damaged ({cause})")

    def _set_pragmas(self) -> None:
        # EXTRA also syncs the directory, without which a commit can be lost with the power.
        settings = ["synchronous = EXTRA", "fullfsync = ON", "secure_delete = ON"]
        with self._translate_errors("open"):
            for setting in [*settings, "trusted_schema = OFF", "cell_size_check = ON"]:
                self.connection.execute(f"PRAGMA {setting}")

    def _initialize_tables(self, rows: State, events: Iterable[str]) -> None:
        self._set_pragmas()
        with self.begin_write():
            self.connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            for table in SCHEMA:
                self.connection.execute(table)
            self.connection.execute("INSERT INTO head VALUES (x'')")
            self.write_part(DATASET_PART, rows)
            self.append_events(JournalPosition(), events)

    def _read_pragma(self, name: str) -> int:
        return self.connection.execute(f"PRAGMA {name}").fetchone()[0]

    def _validate_schema(self) -> None:
        if self._read_pragma("application_id") != APPLICATION_ID:
            raise self._create_foreign_file_error()
        if (version := self._read_pragma("user_version")) > FORMAT_VERSION:
            raise FormatError(
                f"{self.path} is from a newer version of nearkin (lesson format {version}; "
                f"this version reads up to {FORMAT_VERSION}); upgrade nearkin to open it"
            )
        if self.path.stat().st_size < self._read_pragma("page_count") * self._read_pragma(
            "page_size"
        ):
            raise self.create_damage_error("its end is missing")
        # With exactly our tables, the file has no view or trigger that could run.
        query = (
            "SELECT sql FROM sqlite_master WHERE type != 'table' OR name NOT GLOB 'sqlite_stat*'"
        )
        if [sql for (sql,) in self.connection.execute(query)] != SCHEMA:
            raise self.create_damage_error("its tables are not a lesson's")

    def _create_foreign_file_error(self) -> FormatError:
        if not self.path.stat().st_size:
            return FormatError(f"{self.path} is empty, not a lesson")
        with self.path.open("rb") as file:
            if len(start := file.read(100)) < 100 and start.startswith(b"SQLite"):
                return self.create_damage_error("its end is missing")
        hint = "; if it is an index, use Index.load" if zipfile.is_zipfile(self.path) else ""
        return FormatError(f"{self.path} is not a nearkin lesson{hint}")

    @contextmanager
    def _run_transaction(self, begin: str, action: str) -> Iterator[None]:
        with self._translate_errors(action):
            self.connection.execute(begin)
            try:
                yield
                self.connection.commit()
            finally:
                with suppress(sqlite3.Error):  # A full disk may have rolled back already.
                    self.connection.rollback()

    @contextmanager
    def _translate_errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:  # SQLite quotes damaged bytes in its message.
            raise self.create_damage_error("its tables cannot be read") from error
        except sqlite3.ProgrammingError as error:
            raise FileError(f"cannot {action} {self.path}: the lesson is closed") from error
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code == sqlite3.SQLITE_NOTADB:
                raise self._create_foreign_file_error() from error
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT):
                raise self.create_damage_error(error) from error
            if error.sqlite_errorname == "SQLITE_READONLY_DBMOVED":
                raise FileError(
                    f"cannot write {self.path}: it was moved or replaced while open"
                ) from error
            suffix = "; the file is unchanged" if action == "write" else ""
            raise FileError(f"cannot {action} {self.path}: {error}{suffix}") from error


def reject_existing_path(path: str | os.PathLike[str]) -> None:
    if os.path.lexists(validate_path(path)):
        raise FileError(f"{path} exists already; open it, or choose another name")
