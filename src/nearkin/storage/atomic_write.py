"""Replace a file atomically and durably, with permissions no wider than those of its sources."""

import os
import secrets
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nearkin.storage.file_lock import lock_file
from nearkin.storage.paths import PathLike, get_sibling_path, resolve_path, translate_write_errors

#: A file that data was read from: its path, or its status at the time of reading.
type Source = PathLike | os.stat_result


@contextmanager
def replace_atomically(
    path: PathLike, *, private: bool = False, sources: Iterable[Source | None] = ()
) -> Iterator[Path]:
    """Yield an empty temporary file; on success, sync it and rename it over `path`.

    Parameters
    ----------
    path : str or path-like
        The file to create or replace. A replaced file keeps its owner and permissions, and a new
        one follows the umask; `sources` can only narrow either.
    private : bool, default=False
        Whether a new file is accessible to its owner only.
    sources : iterable of paths, optional
        The files and directories that the content comes from. The group and others get no access
        to the new file unless they can read every source. None and missing paths are skipped.
    """
    target = resolve_path(path)
    with lock_file(path) as is_exclusive, translate_write_errors(path):
        # With a fixed name, the next writer deletes the temporary file of one that was killed.
        suffix = "part" if is_exclusive else f"{secrets.token_hex(4)}.part"
        temporary_path = get_sibling_path(target, suffix)
        try:
            _create_file(temporary_path, target, private, list(_iter_statuses(sources)))
            yield temporary_path
            _sync_path(temporary_path, os.O_RDWR)
            temporary_path.replace(target)
        except BaseException:
            with suppress(OSError):
                temporary_path.unlink()
            raise
        with suppress(OSError):  # Windows and some network file systems cannot sync a directory.
            _sync_path(target.parent, os.O_RDONLY)


def _iter_statuses(sources: Iterable[Source | None]) -> Iterator[os.stat_result]:
    for source in sources:
        if isinstance(source, os.stat_result):
            yield source
        elif source is not None:
            with suppress(FileNotFoundError, NotADirectoryError):
                yield Path(source).stat()


def _create_file(path: Path, target: Path, private: bool, sources: list[os.stat_result]) -> None:
    """Create `path` with its final permissions, so that it is never open to more users."""
    path.unlink(missing_ok=True)
    if target.exists():
        status = target.stat()
        path.touch(0o600, exist_ok=False)
        if sys.platform != "win32":
            for user_id in (-1, status.st_uid):  # A member may set the group; only root the owner.
                with suppress(OSError):
                    os.chown(path, user_id, status.st_gid)
        path.chmod(stat.S_IMODE(status.st_mode) & _get_mode_mask(sources, path.stat().st_gid))
        return
    mode = 0o600 if private else 0o666
    path.touch(mode, exist_ok=False)
    mask = _get_mode_mask(sources, path.stat().st_gid)  # The group depends on the directory.
    if mode & ~mask:
        # A descriptor opened before a chmod would keep its access, so the file is recreated.
        path.unlink()
        path.touch(mode & mask, exist_ok=False)


def _get_mode_mask(sources: list[os.stat_result], group_id: int) -> int:
    """Return the mode bits that a file of the group `group_id` may have."""
    mask = 0o7777
    for source in sources:
        group_reads, others_read = source.st_mode & stat.S_IRGRP, source.st_mode & stat.S_IROTH
        if source.st_gid != group_id:  # Each class of the file then overlaps both of the source's.
            group_reads = others_read = group_reads and others_read
        if not group_reads:
            mask &= ~stat.S_IRWXG
        if not others_read:
            mask &= ~stat.S_IRWXO
    return mask


def _sync_path(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # On macOS, `fsync` does not flush the drive's own cache.
            import fcntl

            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)
