"""IDX and .net files."""

import gzip
import struct

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxnn as jn
from jaxnn.io import read_idx, read_uesmann, write_uesmann
from tests.helpers import ROOT

IDX = struct.pack(">4B2I6h", 0, 0, 0x0B, 2, 2, 3, 1, -2, 3, 4, 5, 600)
NET = (ROOT / "reference" / "uesmann" / "blending-start.net").read_bytes()


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "file").write_bytes(content)
        return tmp_path / "file"

    return write


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_idx_plain_or_gzipped(file, pack):
    array = read_idx(file(pack(IDX)))
    assert (array.tolist(), array.dtype) == ([[1, -2, 3], [4, 5, 600]], np.int16)


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_idx, IDX[:-1], "claims 12 bytes.*truncated at 11"),
        (read_idx, IDX + b"!", "holds more"),
        (read_idx, NET, "not an IDX file"),
        (read_idx, gzip.compress(IDX, mtime=0)[:-6], "damaged gzip"),
        (read_idx, struct.pack(">4B2I", 0, 0, 8, 2, 60_000, 60_000), "claims 3,600,000,000 bytes"),
        (read_idx, struct.pack(">4B2I", 0, 0, 8, 2, 2**31, 2**31), "over the limit"),
        (read_uesmann, NET[:-8], "truncated"),
        (read_uesmann, IDX, "not a .net file"),
        (read_uesmann, struct.pack("<4I", 1003, 2, 2**31, 2**31), "and it has 16"),
    ],
)
def test_a_bad_file_gets_a_clear_error(file, read, content, message):
    with pytest.raises(ValueError, match=message):
        read(file(content))


@pytest.mark.long
@settings(max_examples=300)
@given(
    st.sampled_from(
        [(read_idx, IDX), (read_idx, gzip.compress(IDX, mtime=0)), (read_uesmann, NET)]
    ),
    st.integers(0, 30),
    st.integers(0, 4),
    st.binary(max_size=4),
)
def test_fuzzed_files_give_a_result_or_an_error_that_names_them(file, case, at, removed, inserted):
    read, content = case
    path = file(content[:at] + inserted + content[at + removed :])
    try:
        assert read(path) is not None
    except ValueError as error:
        assert str(path) in str(error)


@pytest.mark.long
def test_a_gain_is_written_into_the_weights_and_other_units_are_refused(tmp_path):
    model, x = jn.UESMANN((3, 2), gain=4), np.eye(2)
    params = model.init(jax.random.key(0), 2, 1)
    write_uesmann(tmp_path / "a.net", model, params)
    plain, stored = read_uesmann(tmp_path / "a.net")
    np.testing.assert_allclose(plain.apply(stored, x, 0.5), model.apply(params, x, 0.5), rtol=1e-5)
    with pytest.raises(ValueError, match="sigmoid units"):
        write_uesmann(tmp_path / "a.net", jn.MLP((3, 2)), params)
