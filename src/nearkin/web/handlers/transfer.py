"""Messages that download a result or upload new rows, which every task shares."""

import codecs
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

import msgspec
import numpy as np

from nearkin.errors import InputError, NearkinError
from nearkin.tables.ambiguity import AmbiguousInputError
from nearkin.tables.table import Table
from nearkin.web.protocol import Index, Query, Reply
from nearkin.web.task import PageTask, SharedHandlerTable
from nearkin.web.upload_previews import create_choice_previews

if TYPE_CHECKING:
    from nearkin.files.options import ReadResult

ExportFormat = Literal["csv", "xlsx", "parquet", "jsonl"]


class ExportRows(Query, tag="export_rows"):
    """Ask for the result of revision `view` as a file, laid out as `form`."""

    format: ExportFormat
    view: int | None = None
    form: str | None = None


class UploadOptions(msgspec.Struct, forbid_unknown_fields=True):
    """The fields of `ReadOptions` that an upload may set. None of them is a local path."""

    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    skip_rows: Index | None = None
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None


class ApplyToUpload(Query, tag="apply_to_upload"):
    """Ask for the result on a file's rows, as CSV. `content` is Base64 on the wire.

    If the file is ambiguous, the reply is an "ambiguity": the option that settles it, and a
    preview of each choice. The page then repeats the message with that option set.
    """

    file_name: str
    content: bytes
    options: UploadOptions = msgspec.field(default_factory=UploadOptions)
    view: int | None = None


def export_rows(task: PageTask, message: ExportRows) -> Reply:
    table = task.create_export_table(message.view, form=message.form)
    return {"file": _serialize_table(table, message.format)}


def apply_to_upload(task: PageTask, message: ApplyToUpload) -> Reply:
    from nearkin.files.options import ReadOptions
    from nearkin.files.reading import read

    suffix = re.search(r"(\.[a-z]{1,8})?(\.gz)?$", message.file_name.lower())
    given = {k: v for k, v in msgspec.structs.asdict(message.options).items() if v is not None}
    with TemporaryDirectory() as directory:
        path = Path(directory) / f"upload{suffix[0] if suffix else ''}"
        path.write_bytes(message.content)

        def read_upload(**overrides: Any) -> ReadResult:
            return read(path, task.get_read_options(path, ReadOptions(**given | overrides)))

        def restore_file_name(text: str) -> str:
            return text.replace(str(path), message.file_name)

        try:
            upload = read_upload()
            result = task.create_export_table(message.view, upload.table)
        except AmbiguousInputError as error:
            choices = create_choice_previews(error, read_upload)
            return {
                "ambiguity": {"option": error.option, "reason": error.reason, "choices": choices}
            }
        except NearkinError as error:
            raise InputError(restore_file_name(str(error))) from error
    notes = [*upload.notes, *_list_parsing_notes(upload.table, task)]
    return {
        "file": _serialize_table(result, "csv"),
        "rowCount": len(upload.table),
        "notes": list(map(restore_file_name, notes)),
    }


def _list_parsing_notes(table: Table, task: PageTask) -> list[str]:
    """Return a note on the cells of each number or date column that were treated as missing."""
    roles = task.previews.roles
    names = [name for name in task.previews.used_columns if roles[name] in ("number", "date")]
    return [note for name in names if name in table.names for note in table.get_parsing_notes(name)]


def _serialize_table(table: Table, format: ExportFormat) -> np.ndarray:
    from nearkin.files.writing import write_table

    with TemporaryDirectory() as directory:
        path = Path(directory) / f"export.{format}"
        write_table(table, path)
        # Without a byte-order mark, Excel decodes a CSV file in the system's code page.
        prefix = codecs.BOM_UTF8 if format == "csv" else b""
        return np.frombuffer(prefix + path.read_bytes(), np.uint8)


HANDLERS: SharedHandlerTable = {ExportRows: export_rows, ApplyToUpload: apply_to_upload}
