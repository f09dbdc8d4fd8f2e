"""Jobs that write one file repeatedly, each able to tell which of its writes the file holds."""

from copy import copy
from functools import partial

import numpy as np

import nearkin as nk
from nearkin.files.export import export_lesson
from nearkin.files.reading import read


def create_rows(count, step):
    """Return rows that differ everywhere between odd and even steps."""
    return np.random.default_rng(step % 2).random((count, 8))


class AnswerJob:
    def __init__(self, directory):
        self.path = directory / "x.lesson"
        nk.Lesson.create(self.path, create_rows(500, 0), 3).close()

    @staticmethod
    def get_answer(step):
        return step % 250, 250 + step * 7 % 250, ("same", "different", "unsure")[step % 3]

    def iter_writes(self, steps):
        """Perform the write of each step, and yield once it is acknowledged."""
        with nk.Lesson.open(self.path) as lesson:
            for step in steps:
                yield lesson.answer(*self.get_answer(step))

    def has_content(self, step):
        """Return whether the file is exactly as the write of `step` should leave it."""
        with nk.Lesson.open(self.path) as lesson:
            stored = [(answer.a, answer.b, answer.verdict) for answer in lesson.answers]
        return stored == [self.get_answer(earlier_step) for earlier_step in range(step + 1)]


class CreateLessonJob:
    """Each write creates a lesson at a free path, so a missing file is the previous state."""

    def __init__(self, directory):
        self.path = directory / "x.lesson"

    def iter_writes(self, steps):
        for step in steps:
            self.path.unlink(missing_ok=True)
            yield nk.Lesson.create(self.path, create_rows(20_000, step)).close()

    def has_content(self, step):
        if not self.path.exists():
            return True
        with nk.Lesson.open(self.path) as lesson:
            (column,) = lesson.table.columns.values()
        return np.array_equal(column.values, create_rows(20_000, step))


class SaveIndexJob:
    def __init__(self, directory):
        self.path = directory / "x.nk"
        self.indexes = [nk.Index(create_rows(20_000, step)) for step in (0, 1)]

    def iter_writes(self, steps):
        for step in steps:
            # A copy records no file status, so it may replace what another process wrote.
            index = copy(self.indexes[step % 2])
            index.notes = {"step": step}
            yield index.save(self.path)

    def has_content(self, step):
        index, items = nk.Index.load(self.path), create_rows(20_000, step)
        result = index.nearest(items[::100], k=1)
        is_exact = not result.distances.any() and (result.ids[:, 0] == index.ids[::100]).all()
        return index.notes == {"step": step} and len(index) == len(items) and is_exact


class ExportJob:
    def __init__(self, directory, extension):
        self.path = directory / f"x.{extension}"
        tables = (dict(zip("abcdefgh", create_rows(300, step).T, strict=True)) for step in (0, 1))
        self.lessons = [nk.Lesson(table, 3) for table in tables]
        self.expected_cells = [self.read_cells() for _ in self.iter_writes([0, 1])]

    def read_cells(self):
        table = read(self.path).table
        return {name: table.get_strings(name) for name in table.names}

    def iter_writes(self, steps):
        for step in steps:
            yield export_lesson(self.lessons[step % 2], self.path)

    def has_content(self, step):
        return self.read_cells() == self.expected_cells[step % 2]


JOBS = {
    "answering": AnswerJob,
    "creating a lesson": CreateLessonJob,
    "saving an index": SaveIndexJob,
    **{
        f"exporting .{extension}": partial(ExportJob, extension=extension)
        for extension in ("csv", "jsonl", "parquet", "xlsx")
    },
}
