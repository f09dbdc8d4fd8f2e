"""A written file is no more readable than its sources."""

import os
import sys

import pytest

from nearkin.storage.atomic_write import replace_atomically

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


@pytest.fixture(autouse=True)
def use_common_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def create_file(path, mode):
    path.touch()
    path.chmod(mode)
    return path


def write_and_get_mode(path, **options):
    with replace_atomically(path, **options) as temporary_path:
        mode_while_writing = temporary_path.stat().st_mode & 0o777
        temporary_path.write_text("content")
    assert path.stat().st_mode & 0o777 == mode_while_writing
    return mode_while_writing


@pytest.mark.parametrize(
    ("source_modes", "existing_mode", "expected_mode"),
    [
        ([], None, 0o644),
        ([0o666], None, 0o644),
        ([0o444], None, 0o644),
        ([0o400], None, 0o600),
        ([0o640], None, 0o640),
        ([0o644, 0o600], None, 0o600),
        ([0o600], 0o664, 0o600),
        ([0o644], 0o600, 0o600),
        ([0o644], 0o664, 0o664),
    ],
)
def test_mode_is_narrowed_by_each_source(source_modes, existing_mode, expected_mode, tmp_path):
    sources = [create_file(tmp_path / f"{i}.csv", mode) for i, mode in enumerate(source_modes)]
    if existing_mode:
        create_file(tmp_path / "output", existing_mode)
    sources += [None, tmp_path / "missing"]
    assert write_and_get_mode(tmp_path / "output", sources=sources) == expected_mode


def test_private_directory_gives_a_private_file(tmp_path):
    (tmp_path / "photos").mkdir(0o700)
    assert write_and_get_mode(tmp_path / "output", sources=[tmp_path / "photos"]) == 0o600


def test_group_access_is_not_given_to_another_group(tmp_path):
    fields = list(create_file(tmp_path / "source", 0o640).stat())
    fields[5] += 1  # st_gid
    assert write_and_get_mode(tmp_path / "output", sources=[os.stat_result(fields)]) == 0o600


def test_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "output").write_text("old")
    with pytest.raises(ZeroDivisionError), replace_atomically(tmp_path / "output") as temporary:
        temporary.write_text(str(1 / 0))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
