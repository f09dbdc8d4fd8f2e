"""An exclusive, re-entrant lock for the writers of a file, which leaves no lock file behind."""

import errno
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nearkin.storage.paths import PathLike, get_sibling_path, resolve_path, translate_write_errors

# For each (process id, thread id, path) that holds a lock, whether the lock is enforced.
_held_locks: dict[tuple[int, int, Path], bool] = {}


@contextmanager
def lock_file(path: PathLike) -> Iterator[bool]:
    """Block until no other writer holds `path`, and hold it for the duration of the context.

    A thread may acquire a lock that it already holds. The operating system releases the lock if
    the process dies.

    Yields
    ------
    bool
        False if the file system does not support locks, so that other writers are not excluded.
    """
    target = resolve_path(path)
    owner = (os.getpid(), threading.get_ident(), target)
    if owner in _held_locks:
        yield _held_locks[owner]
        return
    with translate_write_errors(path):
        if target.exists() and not target.is_file():
            raise OSError("it is a directory" if target.is_dir() else "it is not a regular file")
        lock = _FileLock(get_sibling_path(target, "lock"))
    _held_locks[owner] = lock.is_enforced
    try:
        yield lock.is_enforced
    finally:
        del _held_locks[owner]
        lock.release_lock()


if sys.platform == "win32":

    class _FileLock:
        is_enforced = True

        def __init__(self, path: Path) -> None:
            from filelock import FileLock

            path.parent.stat()  # FileLock would create a missing directory.
            self.lock = FileLock(path)
            self.lock.acquire()

        def release_lock(self) -> None:
            self.lock.release()

else:
    import fcntl

    class _FileLock:
        """`flock` on a file that its holder deletes. filelock would leave that file behind."""

        def __init__(self, path: Path) -> None:
            self.path, self.is_enforced = path, True
            while True:
                self.descriptor = self._open_descriptor()
                try:
                    if self._try_acquire():
                        return
                except BaseException:
                    os.close(self.descriptor)
                    raise
                os.close(self.descriptor)

        def _open_descriptor(self) -> int:
            flags = os.O_CREAT | os.O_NOFOLLOW
            try:
                return os.open(self.path, flags | os.O_RDWR, 0o666)  # NFS locks need write access.
            except PermissionError:  # Another user may own the lock file.
                return os.open(self.path, flags | os.O_RDONLY, 0o666)

        def _try_acquire(self) -> bool:
            try:
                fcntl.flock(self.descriptor, fcntl.LOCK_EX)
                # The previous holder deletes the file, and a third process may have recreated it.
                return os.path.samestat(os.fstat(self.descriptor), self.path.stat())
            except OSError as error:
                if error.errno in (errno.ENOENT, errno.ESTALE):
                    return False
                if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP):
                    raise
                self.is_enforced = False
                return True

        def release_lock(self) -> None:
            with suppress(OSError):
                self.path.unlink()
            with suppress(OSError):  # Closing does not unlock a descriptor shared with a fork.
                fcntl.flock(self.descriptor, fcntl.LOCK_UN)
            os.close(self.descriptor)
