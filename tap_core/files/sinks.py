"""Write a restored array as .npy, .npz or .mat."""

import math
import re
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy.io
from numpy.typing import NDArray

from tap_core.adapters.npy import NPY
from tap_core.atomic import replacing
from tap_core.errors import TapError
from tap_core.files.header import Header
from tap_core.files.sources import MAX_LOADED_BYTES
from tap_core.files.variables import Nesting, Slab

_MAX_BYTES = {".npy": math.inf, ".npz": MAX_LOADED_BYTES, ".mat": 2**31 - 1024}
_CHUNK_BYTES = 1 << 24


@contextmanager
def writing_array(path: Path, header: Header) -> Iterator[Callable[[Slab], NDArray[Any]]]:
    """Gives each slab of an array to fill. The array becomes the file at `path` if the block ends well."""
    suffix, size = path.suffix.lower(), math.prod(header.shape) * header.piece_type.itemsize
    if suffix not in _MAX_BYTES:
        raise TapError(f"the output must end in .npy, .npz or .mat, which {path} does not")
    if size > (most := _MAX_BYTES[suffix]):
        raise TapError(f"the array takes {size:,} bytes, over the {most / 2**30:.0f} GiB of {suffix}: write .npy")
    with replacing(path) as file:
        if size > (free := shutil.disk_usage(path.resolve().parent).free):
            raise TapError(f"{path} needs {size:,} bytes, but its disk has {free:,} free")
        if suffix == ".npy":
            offset = _blank_npy(file, header, size)
            yield lambda slab: np.memmap(file, header.piece_type, "r+", offset, header.shape)[slab]
            return
        whole = np.empty(header.shape, header.piece_type, order="F" if suffix == ".mat" else "C")
        yield whole.__getitem__
        arrays = _named_arrays(header, whole)
        if suffix == ".npz":
            _write_npz(file, arrays)
        else:
            scipy.io.savemat(file, _matlab_variables(header, arrays), long_field_names=True)


def _blank_npy(file: BinaryIO, header: Header, size: int) -> int:
    """Write zeros, and return where they start."""
    NPY.write_array_header_1_0(file, {"descr": header.piece_type.str, "fortran_order": False, "shape": header.shape})
    offset = file.tell()
    # Claim the space by writing to it: under a memory map, a full disk would kill the process.
    for start in range(0, size, _CHUNK_BYTES):
        file.write(bytes(min(_CHUNK_BYTES, size - start)))
    file.flush()
    return offset


def _named_arrays(header: Header, whole: NDArray[Any]) -> dict[str, NDArray[Any]]:
    if whole.dtype == header.dtype:
        return {header.variable: whole}
    real, _, imag = header.variable.partition(",")
    return {real: whole.real.astype(header.dtype), imag: whole.imag.astype(header.dtype)}


def _write_npz(file: BinaryIO, arrays: dict[str, NDArray[Any]]) -> None:
    """As `np.savez`, which would take an array called "file" for its own argument."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                NPY.write_array(member, values)


def _matlab_variables(header: Header, arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    """Cell and struct arrays are built again. An array that was in neither becomes a variable of its own."""
    if header.places and not all(level.is_plain_field for place in header.places for level in place):
        top = _boxed(list(zip(header.places, arrays.values(), strict=True)))
        return {name: top[name].item() for name in top.dtype.names or ()}
    names = [_matlab_name(name.rpartition("/")[2]) for name in arrays]
    return dict(zip(names if len(set(names)) == len(names) else ["re", "im"], arrays.values(), strict=True))


def _boxed(contents: list[tuple[Nesting, NDArray[Any]]]) -> NDArray[Any]:
    """The inverse of `nested`, for arrays that share their outermost container."""
    nesting, values = contents[0]
    if not nesting:
        return values
    shape, by_field = nesting[0].shape, defaultdict(list)
    for nesting, values in contents:
        by_field[nesting[0].field and _matlab_name(nesting[0].field)].append((nesting[1:], values))
    box = np.empty(shape, object if "" in by_field else [(field, object) for field in by_field])
    for index in np.ndindex(shape):
        own = tuple(place for place, size in zip(index, shape, strict=True) if size > 1)
        for field, inside in by_field.items():
            (box[field] if field else box)[index] = _boxed([(rest, values[own]) for rest, values in inside])
    return box


def _matlab_name(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name) else "h"
