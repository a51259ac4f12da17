"""Reading the files that callers send, and naming the one that was sent by mistake."""

import io
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tap_core import Link, Report, TapError
from tap_core.adapters.npy import NPY, read_npy_header
from tap_core.arrays import Complex
from tap_core.link import LINK_SIGNATURE

_SIGNATURES = {
    re.escape(NPY.MAGIC_PREFIX): "a .npy array",
    re.escape(LINK_SIGNATURE): "a saved link",
    rb"PK\x03\x04": "a .npz or other zip archive",
    rb"MATLAB \d": "a MAT file",
    rb"\x89HDF": "an HDF5 file",
    rb"--[^\n]*\ncontent-disposition": "a form, as from curl -F rather than --data-binary",
    rb"[ -~\s]+\Z": "text",
}
_SIGNATURE_BYTES = 256
_RAW_TYPES = {4: "float32, without imaginary parts", 8: "complex64", 16: "complex128"}


def read_report(data: bytes, link: Link) -> Report:
    try:
        return Report.unpack(data)
    except TapError as error:
        has_size_of_channel = data and not len(data) % (8 * link.ports * link.subcarriers)
        kind = _kind_of(data) or ("a channel, by its size" if has_size_of_channel else None)
        if kind:
            raise TapError(f"this is {kind}, not a packed report: send what the UE's encode returned") from None
        raise TapError(f"{error}; or it is no packed report at all, such as a bare payload") from None


def read_payload(data: bytes) -> bytes:
    """Almost any bytes decode to some channel, so whatever can be told from a payload is refused."""
    if (kind := _kind_of(data)) not in (None, "text"):  # a few bytes may be printable by chance
        raise TapError(f"this is {kind}, not a bare payload: report_format is only for those")
    return data


def read_saved_link(data: bytes) -> Link:
    if not data.startswith(LINK_SIGNATURE) and (kind := _kind_of(data)):
        raise TapError(f"this is {kind}, not a saved link: send what calibrating returned")
    return Link.from_bytes(data)


def read_channels(data: bytes, link: Link, shape: Sequence[int], data_type: str) -> Complex:
    """A .npy array, or raw samples of `shape`. Raw samples without a shape are one snapshot on `link`.

    A count of snapshots is never inferred: a wrong type or a wrong link would pass for more of them.
    """
    if not is_npy(data):
        return _read_raw(data, link, tuple(shape), np.dtype(data_type).newbyteorder("<"))
    channels = _read_npy(data)
    if shape and tuple(shape) != channels.shape:
        raise TapError(f"shape is {list(shape)}, but the .npy array has shape {list(channels.shape)}")
    return channels


def is_npy(data: bytes) -> bool:
    return data.startswith(NPY.MAGIC_PREFIX)


def _read_npy(data: bytes) -> Complex:
    """`np.load` would set aside whatever room the header claims."""
    file = io.BytesIO(data)
    try:
        shape, is_column_major, dtype = read_npy_header(file)
        if dtype.kind == "c":
            return np.frombuffer(data, dtype, offset=file.tell()).reshape(shape, order="F" if is_column_major else "C")
    except Exception as error:  # NumPy raises half a dozen types for a damaged header
        raise TapError(f"the .npy array is cut or damaged ({error}); with curl, use --data-binary") from None
    raise TapError(f"the .npy array holds {dtype.name}, but a channel is complex: save real + 1j * imag")


def _read_raw(data: bytes, link: Link, stated: tuple[int, ...], dtype: np.dtype[Any]) -> Complex:
    shape = stated or (1, *link.shape)
    entries = math.prod(shape)
    if len(data) == entries * dtype.itemsize:
        return np.frombuffer(data, dtype).reshape(shape)
    if kind := _kind_of(data):
        raise TapError(f"this is {kind}, not a channel: send a .npy array, or raw samples and their shape")
    problem = f"the body has {len(data)} bytes, but {dtype.name} of shape {list(shape)} has {entries * dtype.itemsize}"
    if fitting := _RAW_TYPES.get(len(data) // entries if len(data) % entries == 0 else 0):
        problem += f" (it would fit {fitting})"
    remedy = "check shape and data_type" if stated else "check rx, the panel and data_type, and give the body's shape"
    raise TapError(f"{problem}: {remedy}, or send a .npy array, which describes itself")


def _kind_of(data: bytes) -> str | None:
    with suppress(TapError):
        Report.unpack(data)
        return "a packed report"
    start = data[:_SIGNATURE_BYTES]
    return next((kind for pattern, kind in _SIGNATURES.items() if re.match(pattern, start, re.IGNORECASE)), None)
