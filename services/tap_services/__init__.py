"""The UE and BS services, their client and the emulator."""

from tap_services.client import Client
from tap_services.errors import Reason, Refusal
from tap_services.items import Calibrated, Delivery, Outputs, Result, Window
from tap_services.options import EncoderOptions, PrecoderOptions
from tap_services.settings import Credentials
from tap_services.stream import Stream

__all__ = [
    "Calibrated",
    "Client",
    "Credentials",
    "Delivery",
    "EncoderOptions",
    "Outputs",
    "PrecoderOptions",
    "Reason",
    "Refusal",
    "Result",
    "Stream",
    "Window",
]
