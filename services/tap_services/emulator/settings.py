"""What the emulator plays."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from tap_core import Encoder, Link
from tap_core.calibration.flaws import RadioName
from tap_core.encoding.inputs import MAX_WINDOW
from tap_core.encoding.options import DEFAULT_TARGET_DB
from tap_services import wire
from tap_services.options import EncoderOptions, PrecoderOptions
from tap_services.settings import BS_ADDRESS, UE_ADDRESS, Credentials, Listening, Settings

Scenario = Literal["uma", "umi", "inf"]
Noise = Literal["white", "interpolated", "averaged", "truncated", "band_edges", "interferer"]

_WAVELENGTH_M = 0.0856  # the shipped paths were traced at 3.5 GHz


class Controls(BaseModel):
    """The settings that the live page may change."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    scenario: Scenario = Field(default="uma", description="urban macro, urban micro or factory")
    radio: RadioName = Field(default="raw", description="the BS's hardware: flawless, drifted, or never calibrated")
    calibrate: bool = Field(default=True, description="let the BS learn its radio, early in the run")
    snr_db: float = Field(default=20, ge=-30, le=100, description="the SNR of each CSI-RS sample, and of the data")
    noise: Noise = Field(default="white", description="what the UE's channel estimator leaves")
    speed_kmh: float = Field(default=3, ge=0, le=500, description="the UEs' speed")
    max_bits: int | None = Field(default=None, ge=32, le=2**20, description="the budget of a report")
    target_nmse_db: float | None = Field(default=-20, description="the encoder's target, or none")
    track: bool = Field(default=True, description="code each report against the last, if the method can")
    loss: float = Field(default=0, ge=0, le=1, description="the share of reports that never reach the BS")


class Scene(Controls, EncoderOptions):
    profile: Literal["nr", "wide"] = Field(default="nr", description="273 tones, 32 × 2 antennas; or 1620, 64 × 1")
    ues: int = Field(default=8, ge=1, le=100_000, description="how many UEs")
    cell_size: int = Field(default=4, ge=1, le=24, description="UEs that are precoded together")
    period_ms: PositiveFloat = Field(default=5, description="the simulated time between a UE's reports")
    window: int = Field(default=4, ge=1, le=MAX_WINDOW, description="snapshots that the UE keeps")
    delay_ms: float = Field(default=0, ge=0, description="how old a report is when its precoder is used")
    predict: bool = Field(default=False, description="report the channel as it will be after that delay")
    blockage: float = Field(default=0.25, ge=0, le=1, description="the share of its way for which a path is blocked")
    subband: PositiveInt = Field(default=1, description="subcarriers that share a precoder")
    seed: NonNegativeInt = Field(default=0, description="fixes the noise, the losses and where each UE starts")

    @model_validator(mode="before")
    @classmethod
    def _only_rays_track_by_default(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"track": given.get("method", "rays") == "rays"} | given

    def check(self, link: Link) -> None:
        """Raise what the UE would say to these options."""
        Encoder(link, **wire.to_arguments(self.encoder_message))

    @property
    def encoder(self) -> EncoderOptions:
        """UEs know their speed, without which a prediction between two snapshots could not vouch for its target."""
        if not self.predict or self.max_doppler is not None:
            return self
        return self.model_copy(update={"max_doppler": self.speed_kmh / 3.6 * self.period_ms / 1e3 / _WAVELENGTH_M})

    @property
    def controls(self) -> dict[str, Any]:
        return self.model_dump(include=set(Controls.model_fields))

    @property
    def target_db(self) -> float | None:
        """The target in force: an encoder with no limit at all has its default."""
        is_limited = self.target_nmse_db is not None or self.max_bits or self.max_taps
        return self.target_nmse_db if is_limited else DEFAULT_TARGET_DB

    @property
    def target(self) -> float:
        """The same as a ratio, or 0."""
        return 0 if self.target_db is None else 10 ** (self.target_db / 10)

    @property
    def noise_var(self) -> float:
        return 10 ** (-self.snr_db / 10)

    @property
    def precoder_arguments(self) -> dict[str, Any]:
        """The same for the BS's precoders and for those from perfect CSI."""
        max_rank = None if self.layers == "auto" else self.layers
        return {"normalisation": "total", "subband": self.subband, "max_rank": max_rank, "noise_var": self.noise_var}

    def precoder(self, scheme: Literal["svd", "rzf"]) -> PrecoderOptions:
        return PrecoderOptions(scheme=scheme, **self.precoder_arguments)


class RunSettings(Settings, Scene, Listening):
    model_config = Settings.model_config

    rate: PositiveFloat = Field(default=200, description="the most reports in a second of real time, when live")
    as_json: bool = Field(default=False, alias="json", description="print the summary as one JSON object")


class EmulatorSettings(RunSettings, Credentials):
    """Play UEs against running services, with a live page and metrics. Each flag is also a variable, as TAP_UES."""

    reports: PositiveInt | None = Field(default=None, description="send this many at full speed, print a summary, end")
    ue: str = Field(default=UE_ADDRESS, description="the UE service, as host:port")
    bs: str = Field(default=BS_ADDRESS, description="the BS service, as host:port")


class DemoSettings(RunSettings):
    """Start the UE and the BS, play ray-traced UEs through them, and print what came of it."""

    reports: PositiveInt = Field(default=1000, description="how many reports to send")
    live: bool = Field(default=False, description="instead, go on until Ctrl-C, with a live page")
