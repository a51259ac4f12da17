"""What a caller may ask of the encoder and the precoder: one definition for the client, HTTP and the emulator."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from tap_core import TapError
from tap_core.encoding.options import EffortName, Finder, Method
from tap_core.precoding import Normalisation
from tap_services import wire
from tap_services.v1 import types_pb2, ue_pb2
from tap_services.wire import M


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def message(self, kind: type[M]) -> M:
        """A message of the options that share their names with its fields."""
        values = vars(self)
        if unknown := values.keys() - type(self).model_fields.keys():  # `model_copy` checks nothing
            raise TapError(f"there is no option called {' or '.join(sorted(unknown))}")
        return wire.from_arguments(kind, {name: values.get(name) for name in kind.DESCRIPTOR.fields_by_name})


class EncoderOptions(Options):
    """The arguments of `tap_core.Encoder`. With no limit the target is −20 dB."""

    target_nmse_db: float | None = Field(default=None, description="stop at this error against the clean channel")
    max_bits: int | None = Field(default=None, description="the most bits in a report")
    max_taps: int | None = Field(default=None, description="the most delays in a report")
    layers: int | Literal["auto"] | None = Field(
        default=None, description="report only what precoding this many layers needs; with auto the UE chooses"
    )
    track: bool = Field(default=False, description="code each report against the last")
    effort: EffortName = Field(default="fast", description="how hard the encoder searches")
    finder: Finder | None = Field(default=None, description="what proposes the delays")
    method: Method = Field(default="rays", description="what a report is made of")
    amplitude_bits: int | None = Field(default=None, description="bits in each part of the paper's amplitudes")
    max_doppler: float | None = Field(default=None, description="the largest Doppler, in turns a snapshot interval")
    horizon: float | None = Field(default=None, description="the further snapshot intervals that a report covers")

    @property
    def encoder_message(self) -> ue_pb2.EncoderOptions:
        return self.message(ue_pb2.EncoderOptions)


DEFAULT_ENCODER = EncoderOptions()


class PrecoderOptions(Options):
    """A function of `tap_core.precoding` and its arguments. "zf" and "rzf" serve the UEs of a call together."""

    scheme: Literal["mrt", "svd", "zf", "rzf"]
    normalisation: Normalisation = Field(
        description="power 1 on each subband, unit-norm beams, or no port above 1/ports"
    )
    subband: int = Field(default=1, description="subcarriers in each subband; 0 for the whole band")
    subband_offset: int | None = Field(default=None, description="the first subband is this many subcarriers short")
    max_rank: int | None = Field(default=None, description="the most layers for each UE")
    noise_var: float | None = Field(default=None, description="noise at one UE antenna, for transmit power 1")
    water_filling: bool = Field(default=False, description="share the power between SVD layers by water-filling")

    @property
    def precoder_message(self) -> types_pb2.PrecoderOptions:
        return self.message(types_pb2.PrecoderOptions)
