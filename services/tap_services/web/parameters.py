"""The query parameters of the HTTP API. Bodies carry only arrays, packed reports and saved links."""

import re
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field, PositiveInt, WithJsonSchema

from tap_services.options import EncoderOptions, Options, PrecoderOptions
from tap_services.v1 import types_pb2


def _split_commas(values: list[str]) -> list[str]:
    return [part for value in values for part in value.strip("[]() ").split(",")]


def _from_hex(name: str) -> int:
    if not re.fullmatch(r"[0-9a-f]{16}", digits := name.strip('" ')):
        raise ValueError("needs the 16 digits that /v1/calibrations returned")
    return int(digits, 16)


T = TypeVar("T")
CommaSeparated = Annotated[list[T], BeforeValidator(_split_commas), WithJsonSchema({"type": "string"})]
Slot = Annotated[int, Field(ge=0, lt=2**64)]


class LinkParameters(Options):
    subcarriers: int | None = Field(default=None, description="the size of an even grid centred on index 0")
    indices: CommaSeparated[int] = Field(
        default_factory=list, description="or its increasing indices, separated by commas"
    )
    spacing_hz: float = Field(description="the frequency step of one index, such as 360e3")
    rx: int = Field(default=1, description="UE antennas")
    panels: int = Field(default=1, description="panels, side by side or at different sites")
    pols: int = Field(default=1, description="polarisations of a panel")
    rows: int = Field(default=1, description="rows of a panel")
    cols: int = Field(description="columns of a panel; for an array of unknown shape, its ports")
    calibration: Annotated[int, BeforeValidator(_from_hex), WithJsonSchema({"type": "string"})] | None = Field(
        default=None, description="the radio's calibration, as /v1/calibrations named it"
    )

    @property
    def link_message(self) -> types_pb2.Link:
        return self.message(types_pb2.Link)


class SimulationParameters(Options):
    simulation: str = Field(default="", description="required with named UEs: 16 to 128 characters, such as a UUID")


class CellParameters(SimulationParameters):
    cell: str = Field(default="", description="the cell that serves the UEs")


class ReportParameters(CellParameters, LinkParameters):
    ue: str = Field(default="", description="the UE's name; the BS keeps the newest channel of a named UE")
    slot: Slot = Field(default=0, description="the caller's clock for this UE, never decreasing")


class RebuildParameters(Options):
    at: CommaSeparated[float] = Field(
        default_factory=list, description="rebuild on these subcarrier indices, separated by commas, not the link's"
    )
    earliest_s: float | None = Field(default=None, description="for `at`: the earliest path's delay, if it is known")
    later: float = Field(default=0, description="snapshot intervals after the report's time, up to its horizon")
    format: Literal["raw", "npy"] = Field(default="raw", description="answer with raw samples, or with a .npy array")

    def outputs(self, **wanted: Any) -> types_pb2.Outputs:
        return types_pb2.Outputs(subcarriers=self.at, earliest_s=self.earliest_s, later=self.later, **wanted)


class RawBodyParameters(Options):
    shape: CommaSeparated[PositiveInt] = Field(
        default_factory=list,
        max_length=4,
        description="the body's four lengths, separated by commas; raw samples need it unless they are one snapshot",
    )
    data_type: Literal["complex64", "complex128"] = Field(default="complex64", description="the type of raw samples")


class EncodeParameters(EncoderOptions, RawBodyParameters, ReportParameters):
    noise_var: float | None = Field(default=None, description="estimated if left out; 0 keeps everything")
    data_noise_var: float | None = Field(default=None, description="the noise that layers=auto chooses the rank for")
    ahead: float = Field(default=0, description="report the channel this many snapshot intervals after the newest")
    withhold: bool = Field(default=False, description="do not forward a named UE's report to the BS")
    restart: bool = Field(default=False, description="start tracking afresh")


class DecodeParameters(RebuildParameters, ReportParameters):
    report_format: int | None = Field(default=None, description="only for a bare payload: 1 for those of release 0.1")


class CalibrateParameters(RawBodyParameters, CellParameters, LinkParameters):
    pass


class PrecodeParameters(PrecoderOptions, DecodeParameters):
    pass


class ChannelsParameters(RebuildParameters, CellParameters):
    ue: list[str] = Field(description="a UE's name; repeat the parameter for each")
    min_slot: Slot = Field(default=0, description="refuse rather than answer from a report before this slot")


class PrecodersParameters(PrecoderOptions, ChannelsParameters):
    pass
