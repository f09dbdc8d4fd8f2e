"""Learn a grouping and a distance from answers about rows."""

from nearkin.teach.answers.history import Edit
from nearkin.teach.answers.records import Answer, Assignment
from nearkin.teach.clustering.result import Group, Outcome
from nearkin.teach.lesson import Lesson

__all__ = ["Answer", "Assignment", "Edit", "Group", "Lesson", "Outcome"]
