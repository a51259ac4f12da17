"""What a caller may ask of the encoder and the precoder: one definition for the client, HTTP and the emulator."""

from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from tap_core.encoding.options import EffortName, Finder, Method
from tap_core.precoding import Normalisation
from tap_services import wire
from tap_services.v1 import types_pb2, ue_pb2


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class EncoderOptions(Options):
    """The arguments of `tap_core.Encoder`. With no limit the target is −20 dB."""

    target_nmse_db: float | None = Field(default=None, description="stop at this error against the clean channel")
    max_bits: int | None = Field(default=None, description="the most bits in a report")
    max_taps: int | None = Field(default=None, description="the most delays in a report")
    layers: int | None = Field(default=None, description="report only what precoding this many layers needs")
    track: bool = Field(default=False, description="code each report against the last")
    effort: EffortName = Field(default="fast", description="how hard the encoder searches")
    finder: Finder | None = Field(default=None, description="what proposes the delays")
    method: Method = Field(default="rays", description="what a report is made of")
    amplitude_bits: int | None = Field(default=None, description="bits in each part of the paper's amplitudes")

    @cached_property
    def encoder_message(self) -> ue_pb2.EncoderOptions:
        return wire.from_arguments(ue_pb2.EncoderOptions, self.model_dump(include=set(EncoderOptions.model_fields)))


class PrecoderOptions(Options):
    """A function of `tap_core.precoding` and its arguments. "zf" and "rzf" serve the UEs of a call together."""

    scheme: Literal["mrt", "svd", "zf", "rzf"]
    normalisation: Normalisation = Field(
        description="power 1 on each subband, unit-norm beams, or no port above 1/ports"
    )
    subband: int = Field(default=1, description="subcarriers in each subband; 0 for the whole band")
    max_rank: int | None = Field(default=None, description="the most layers for each UE")
    noise_var: float | None = Field(default=None, description="noise at one UE antenna, for transmit power 1")
    water_filling: bool = Field(default=False, description="share the power between SVD layers by water-filling")

    @cached_property
    def precoder_message(self) -> types_pb2.PrecoderOptions:
        fields = self.model_dump(include=set(PrecoderOptions.model_fields))
        return wire.from_arguments(types_pb2.PrecoderOptions, fields)
