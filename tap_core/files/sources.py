"""List the arrays in a .npy, .npz, .mat or HDF5 file. Formats are told by their content, and nothing is unpickled."""

import errno
import json
import math
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
import scipy.io
from numpy.typing import NDArray

from tap_core.adapters.npy import NPY, read_npy_header
from tap_core.errors import TapError
from tap_core.files.hdf5 import hdf5_variables
from tap_core.files.variables import Level, Slab, Variable, array, nested, unreadable

MAX_LOADED_BYTES = 8 << 30
"""For .npz and MAT v5, which can only be read whole."""

_DATA_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5")


def starts_with(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(signature)) == signature


def check_not_data(target: Path, suffix: str, signature: bytes) -> None:
    """Refuse to write one of our own files, usually named `suffix`, in the place of anything else."""
    given = target.suffix.lower()
    foreign = given != suffix and target.is_file() and target.stat().st_size and not starts_with(target, signature)
    if foreign or given in _DATA_SUFFIXES:
        raise TapError(f"{target} is not a {suffix} file, and is left alone: write to {target.with_suffix(suffix)}")


@contextmanager
def open_variables(path: Path) -> Iterator[list[Variable]]:
    """Everything in the file, readable or not."""
    with path.open("rb") as file:
        start = file.read(128)
    with ExitStack() as opened:
        with _reading(path):
            if start.startswith(NPY.MAGIC_PREFIX):
                variables = _npy_variables(path)
            elif start.startswith(b"PK"):
                variables = list(_npz_variables(opened.enter_context(zipfile.ZipFile(path))))
            elif h5py.is_hdf5(path):
                variables = hdf5_variables(opened.enter_context(h5py.File(path, locking=False)))
            elif start[126:] in (b"IM", b"MI"):
                variables = _mat_variables(path, opened.enter_context(tempfile.TemporaryFile()))
            else:
                raise TapError(f"{path} is not a .npy, .npz, .mat or HDF5 file (in Octave, use save -v7)")
        yield [each._replace(name=each.name[1:], read=partial(_read, path, each.read)) for each in variables]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except TapError:
        raise
    except MemoryError:
        raise TapError(f"{path} does not fit in memory: save it as .npy or HDF5, which are read in pieces") from None
    except Exception as error:  # The readers raise a dozen types for a damaged file.
        if isinstance(error, OSError) and error.errno == errno.ENOMEM:
            raise TapError(f"{path} is too large to map: lift `ulimit -v`, or save it as HDF5") from None
        raise TapError(f"{path} cannot be read, and may be cut or damaged: {error}") from error


def _read(path: Path, read: Callable[[Slab], NDArray[Any]], slab: Slab) -> NDArray[Any]:
    with _reading(path):
        return read(slab)


def _check_fits(size: int) -> None:
    if size > MAX_LOADED_BYTES:
        raise TapError(
            f"the file unpacks to {size / 2**30:.0f} GiB, over the limit of {MAX_LOADED_BYTES >> 30} GiB for .npz and "
            "MAT v5: save it as .npy, HDF5 or MAT v7.3, which are read in pieces"
        )


def _npy_variables(path: Path) -> list[Variable]:
    """A map lasts only as long as its slab, so the pages that were read do not pile up in the process."""
    with path.open("rb") as file:
        shape, _, dtype = read_npy_header(file)
    variable = array(shape, dtype, lambda slab: np.load(path, mmap_mode="r")[slab])
    if not variable.problem:
        variable.read(tuple(slice(0, 0) for _ in variable.shape))  # A cut file is refused now.
    return nested(Level("h"), [[variable]])


def _npz_variables(archive: zipfile.ZipFile) -> Iterator[Variable]:
    loaded: dict[str, NDArray[Any]] = {}

    def read(member: str, size: int, slab: Slab) -> NDArray[Any]:
        if member not in loaded:
            _check_fits(size)
            with archive.open(member) as file:
                loaded[member] = NPY.read_array(file, allow_pickle=False)
        return loaded[member][slab]

    for member in archive.namelist():
        variable = unreadable("it is not a NumPy array")
        if member.endswith(".npy"):
            with archive.open(member) as file:
                shape, _, dtype = read_npy_header(file)
            variable = array(shape, dtype, partial(read, member, math.prod(shape) * dtype.itemsize))
        yield from nested(Level(member.removesuffix(".npy")), [[variable]])


def _mat_variables(path: Path, unpacked: IO[bytes]) -> list[Variable]:
    """`unpacked` is a file with no name, so nothing is left to delete while a map of it is open."""
    listing = scipy.io.whosmat(str(path), appendmat=False)
    _check_fits(8 * sum(math.prod(shape) for _, shape, kind in listing if kind != "sparse"))
    script = Path(__file__).with_name("unpack_mat.py")
    child = subprocess.run([sys.executable, "-P", script, path], stdout=unpacked, stderr=subprocess.PIPE)
    if child.returncode:
        raise ValueError(child.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "the reader crashed")
    unpacked.seek(0)
    tree, start = json.loads(unpacked.readline()), unpacked.tell()

    def variables_in(node: dict[str, Any]) -> list[Variable]:
        if "problem" in node:
            return [unreadable(node["problem"])]
        shape = tuple(node["shape"])
        if "fields" in node:
            return [
                variable
                for field, members in node["fields"].items()
                for variable in nested(Level(field, shape), [variables_in(member) for member in members])
            ]
        mapped = partial(np.memmap, unpacked, node["dtype"], "r", start + node["offset"], shape, "F")
        return [array(shape, np.dtype(node["dtype"]), lambda slab: mapped()[slab], from_matlab=True)]

    return variables_in(tree)
