"""NumPy's .npy format. It lies outside `tap_core.files`, so that the services need not load HDF5 and MAT readers."""

from typing import IO, Any, NamedTuple

import numpy as np

NPY: Any = np.lib.format
"""NumPy's own reader and writer, which have no type annotations."""


class NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    is_column_major: bool
    dtype: np.dtype[Any]


def read_npy_header(file: IO[bytes]) -> NpyHeader:
    """Leaves `file` at the first value. Unlike `np.load`, it sets aside no room for what the header claims."""
    read = NPY.read_array_header_1_0 if NPY.read_magic(file) == (1, 0) else NPY.read_array_header_2_0
    return NpyHeader(*read(file))
