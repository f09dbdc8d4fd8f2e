"""An error's row survives pickling, and can be offset without parsing its message."""

import pickle

import pytest

import nearkin as nk


@pytest.mark.parametrize("error_type", [nk.InputError, nk.InputTypeError, nk.TooLargeError])
def test_row_offset_changes_only_the_row(error_type):
    error = error_type("item row {row} is 'row 3 {row}'", row_index=3)
    shifted = pickle.loads(pickle.dumps(error)).with_row_offset(100)
    assert str(error) == "item row 3 is 'row 3 {row}'"
    assert str(shifted) == "item row 103 is 'row 3 {row}'"
    assert (type(shifted), shifted.row_index) == (error_type, 103)


@pytest.mark.parametrize("name", [name for name in nk.__all__ if name.endswith("Error")])
def test_error_can_be_created_as_dask_unpickles_it(name):
    error_type = getattr(nk, name)
    assert type(error_type.__new__(error_type, "message")) is error_type
