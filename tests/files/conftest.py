import pytest

from nearkin.files.options import ReadOptions
from nearkin.files.reading import read


@pytest.fixture
def read_content(tmp_path):
    """Save text or bytes under a file name, and read that file with the given options."""

    def read_saved_content(content, name="rows.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, ReadOptions(**options))

    return read_saved_content


@pytest.fixture
def read_cells(read_content):
    """As `read_content`, returning each column's cells as text."""

    def read_saved_cells(*arguments, **options):
        table = read_content(*arguments, **options).table
        return {name: table.get_strings(name) for name in table.names}

    return read_saved_cells
