"""Between the contract's messages and the library's objects."""

import math
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any, TypeVar

import numpy as np
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet
from numpy.typing import ArrayLike

from tap_core import Link, Report, TapError
from tap_core.arrays import Complex
from tap_core.link import MAX_TONES, MIN_TONES, whole_number
from tap_core.precoding import Precoder
from tap_services.v1 import types_pb2, ue_pb2

M = TypeVar("M", bound=Message)

_DTYPES: dict[int, np.dtype[Any]] = {
    types_pb2.DATA_TYPE_COMPLEX64: np.dtype("<c8"),
    types_pb2.DATA_TYPE_COMPLEX128: np.dtype("<c16"),
}
_MAX_AXES = 4
_AUTO = "auto_"
_ARRAY_FIELDS = "panels", "pols", "rows", "cols"


def write_tensor(tensor: types_pb2.Tensor, values: ArrayLike) -> None:
    """Fill `tensor` in place, which saves protobuf a copy. Only what is wider than complex64 goes as complex128."""
    array = np.asarray(values)
    if array.dtype.kind not in "iufc":
        raise TapError(f"a channel must be an array of complex numbers, not of {array.dtype}")
    narrow = np.can_cast(array.dtype, np.complex64)
    tensor.data_type = types_pb2.DATA_TYPE_COMPLEX64 if narrow else types_pb2.DATA_TYPE_COMPLEX128
    tensor.shape.extend(array.shape)
    tensor.data = array.astype(_DTYPES[tensor.data_type], copy=False).tobytes()


def read_tensor(tensor: types_pb2.Tensor) -> Complex:
    """A read-only array."""
    dtype, shape, data = _DTYPES.get(tensor.data_type), tuple(tensor.shape), tensor.data
    if dtype is None:
        raise TapError("a tensor's data_type must be DATA_TYPE_COMPLEX64 or DATA_TYPE_COMPLEX128")
    if not 0 < len(shape) <= _MAX_AXES or 0 in shape:
        raise TapError(f"a tensor needs 1 to {_MAX_AXES} axes, none of them empty")
    needed = math.prod(shape) * dtype.itemsize
    if len(data) != needed:
        raise TapError(f"a {dtype.name} tensor of shape {shape} takes {needed} bytes, but {len(data)} came")
    return np.frombuffer(data, dtype).reshape(shape)


def array_of(link: Link) -> dict[str, int]:
    """The BS's antennas."""
    return {name: getattr(link, name) for name in _ARRAY_FIELDS}


@lru_cache(maxsize=16)
def link_message(link: Link) -> types_pb2.Link:
    """It names the calibration, and does not carry it. The message is shared, so copy it to change it."""
    message = from_arguments(types_pb2.Link, {"spacing_hz": link.spacing_hz, "rx": link.rx} | array_of(link))
    if link == link.replace(subcarriers=link.subcarriers):
        message.subcarriers = link.subcarriers
    else:
        message.indices.extend(link.indices.tolist())
    if link.calibration is not None:
        message.calibration = link.fingerprint
    return message


def read_link(message: types_pb2.Link) -> Link:
    """Without the calibration that it may name."""
    if message.HasField("subcarriers") == bool(message.indices):
        raise TapError("the link needs either a count of subcarriers or their indices, and not both")
    arguments: dict[str, Any] = {"spacing_hz": 0.0, "cols": 0} | to_arguments(message) | {"calibration": None}
    if message.indices:
        whole_number("the count of indices", len(message.indices), MIN_TONES, MAX_TONES)  # before they are copied
        arguments["subcarriers"] = arguments.pop("indices")
    return Link(**arguments)


def write_report(message: ue_pb2.Report, report: Report) -> None:
    message.packed = report.pack()
    message.bits = report.bits
    message.taps = report.taps
    message.estimated_nmse_db = report.nmse_db
    message.target_met = report.target_met
    message.estimated_snr_db = report.snr_db
    message.layers = report.layers


def write_precoder(message: types_pb2.Precoder, precoder: Precoder) -> None:
    write_tensor(message.weights, precoder.weights)
    message.subband = precoder.subband
    message.ranks.extend(precoder.ranks.tolist())


def read_precoder(message: types_pb2.Precoder) -> Precoder:
    return Precoder(read_tensor(message.weights), message.subband)


def wants_outputs(outputs: types_pb2.Outputs) -> bool:
    return outputs.channel or outputs.HasField("precoder")


def check_known(message: Message) -> None:
    """Refuse the fields of another version of the contract, which protobuf would pass over in silence."""
    if unknown := UnknownFieldSet(message):
        problem = f"{message.DESCRIPTOR.name} has no field {unknown[0].field_number} in this version of the contract"
        raise TapError(f"{problem}: leave it out, or update the service")
    single, repeated = _nested_fields(message.DESCRIPTOR)
    for name in filter(message.HasField, single):
        check_known(getattr(message, name))
    for name in repeated:
        for part in getattr(message, name):
            check_known(part)


@cache
def _nested_fields(descriptor: Descriptor) -> tuple[list[str], list[str]]:
    nested = [field for field in descriptor.fields if field.message_type]
    return [field.name for field in nested if field.has_presence], [f.name for f in nested if not f.has_presence]


def to_arguments(message: Message) -> dict[str, Any]:
    """The fields that are set, as keyword arguments: EFFORT_BEST becomes "best", and auto_layers layers="auto"."""
    arguments: dict[str, Any] = {}
    for field, value in message.ListFields():
        if field.name.startswith(_AUTO):
            if message.HasField(name := field.name.removeprefix(_AUTO)):
                raise TapError(f"give either {name} or {field.name}, and not both")
            arguments[name] = "auto"
        elif field.enum_type is None:
            arguments[field.name] = value
        elif value in field.enum_type.values_by_number:
            arguments[field.name] = field.enum_type.values_by_number[value].name.partition("_")[2].lower()
        else:
            raise TapError(f"{field.name} has no value {value} in this version of the contract")
    return arguments


def from_arguments(kind: type[M], arguments: Mapping[str, Any]) -> M:
    """The inverse of `to_arguments`. None leaves a field unset."""
    fields = kind.DESCRIPTOR.fields_by_name
    message = kind()
    for name, value in arguments.items():
        if value is None:
            continue
        try:
            if _AUTO + name in fields and value == "auto":
                setattr(message, _AUTO + name, True)
            elif isinstance(value, list):
                getattr(message, name).extend(value)
            else:
                choices = fields[name].enum_type
                setattr(message, name, choices.values_by_name[f"{name}_{value}".upper()].number if choices else value)
        except (KeyError, TypeError, ValueError):
            raise TapError(f"{name} cannot be {value!r}: it is out of range or of the wrong type") from None
    return message
