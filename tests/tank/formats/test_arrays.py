import zipfile

import numpy as np
import pytest

from tank.formats import arrays
from tank.system.errors import InputError

pytestmark = pytest.mark.fast


def test_a_pickled_array_is_refused(tmp_path):
    np.savez(path := tmp_path / "a.npz", np.array([{}], object))

    with pytest.raises(InputError, match="no pickled objects"):
        arrays.read_arrays(path, "a.npz")


def test_an_npz_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "LARGEST_NPZ", 10**5)
    np.savez_compressed(path := tmp_path / "a.npz", np.zeros(10**5))

    with pytest.raises(InputError, match="unpacks past the limit"):
        arrays.read_arrays(path, "a.npz")


@pytest.mark.parametrize("shape", [None, (2**50,)])
def test_a_member_that_is_not_the_array_it_claims_is_refused(tmp_path, shape):
    with zipfile.ZipFile(path := tmp_path / "a.npz", "w") as npz, npz.open("a.npy", "w") as member:
        if shape:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(member, header)
        member.write(b"some text")

    with pytest.raises(InputError, match="not a readable tensor file"):
        arrays.read_arrays(path, "a.npz")
