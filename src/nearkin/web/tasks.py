"""The page's task for each type of session. static/tasks.js has the matching table of panels."""

from collections.abc import Callable
from typing import Any

from nearkin.teach import Lesson
from nearkin.teach.matcher import Matcher
from nearkin.web.handlers.clustering import ClusteringPageTask
from nearkin.web.handlers.linkage import LinkagePageTask
from nearkin.web.task import PageTask, Session

TASK_TYPES: dict[type, Callable[[Any], PageTask[Any]]] = {
    Lesson: ClusteringPageTask,
    Matcher: LinkagePageTask,
}


def create_task(session: Session) -> PageTask[Any]:
    """Return the task that presents `session`."""
    session_type = next(base for base in type(session).__mro__ if base in TASK_TYPES)
    return TASK_TYPES[session_type](session)
