"""The two kinds of answer: a verdict on a pair of rows, and a row's group."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

VERDICTS = ("same", "different", "unsure")

# Two row indices and a verdict.
type Link = tuple[int, int, str]


@dataclass(frozen=True, slots=True)
class Answer:
    """A verdict on a pair of rows: a must-link or cannot-link constraint, unless it is "unsure".

    Attributes
    ----------
    a, b : int
        Row indices.
    verdict : {"same", "different", "unsure"}
    id : int
        Identifies the answer for `change` and `withdraw`.
    step : int
        Shared by the answers that are undone together; 0 for those that cannot be undone.
    """

    a: int
    b: int
    verdict: str
    id: int = field(compare=False)
    step: int = field(compare=False)

    @property
    def rows(self) -> tuple[int, ...]:
        return self.a, self.b

    def remap_rows(self, new_rows: Mapping[int, int]) -> Self:
        return replace(self, a=new_rows[self.a], b=new_rows[self.b])


@dataclass(frozen=True, slots=True)
class Assignment:
    """The statement that a row belongs to a group.

    Attributes
    ----------
    row : int
        Row index.
    group : int
        Group id.
    id, step : int
        As for `Answer`, with which assignments share one sequence of ids.
    """

    row: int
    group: int
    id: int = field(compare=False)
    step: int = field(compare=False)

    @property
    def rows(self) -> tuple[int, ...]:
        return (self.row,)

    def remap_rows(self, new_rows: Mapping[int, int]) -> Self:
        return replace(self, row=new_rows[self.row])


type Record = Answer | Assignment
