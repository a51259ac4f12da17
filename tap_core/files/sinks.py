"""Write a restored array as .npy or .mat."""

import math
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import scipy.io

from tap_core.arrays import Complex
from tap_core.atomic import replacing
from tap_core.errors import TapError
from tap_core.files.header import Header
from tap_core.files.sources import NPY, Slab

_MAX_MAT_BYTES = 2**31 - 1024
_CHUNK_BYTES = 1 << 24


@contextmanager
def writing_array(path: Path, header: Header) -> Iterator[Callable[[Slab], Complex]]:
    """Gives each slab of an array to fill. The array becomes the file at `path` if the block ends well."""
    suffix, size = path.suffix.lower(), math.prod(header.shape) * np.dtype(header.dtype).itemsize
    if suffix not in (".npy", ".mat"):
        raise TapError(f"the output must end in .npy or .mat, which {path} does not")
    if suffix == ".mat" and size > _MAX_MAT_BYTES:
        raise TapError(f"the array takes {size:,} bytes, over the 2 GiB that MAT v5 holds: write .npy instead")
    with replacing(path) as file:
        if size > (free := shutil.disk_usage(path.resolve().parent).free):
            raise TapError(f"{path} needs {size:,} bytes, but its disk has {free:,} free")
        if suffix == ".npy":
            offset = _blank_npy(file, header, size)
            yield lambda slab: np.memmap(file, header.dtype, "r+", offset, header.shape)[slab]
        else:
            array = np.empty(header.shape, header.dtype, order="F")
            yield array.__getitem__
            name = header.variable.rpartition("/")[2]
            scipy.io.savemat(file, {name if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name) else "h": array})


def _blank_npy(file: BinaryIO, header: Header, size: int) -> int:
    """Write zeros, and return where they start."""
    description = {"descr": np.dtype(header.dtype).str, "fortran_order": False, "shape": header.shape}
    NPY.write_array_header_1_0(file, description)
    offset = file.tell()
    # Claim the space by writing to it: under a memory map, a full disk would kill the process.
    for start in range(0, size, _CHUNK_BYTES):
        file.write(bytes(min(_CHUNK_BYTES, size - start)))
    file.flush()
    return offset
