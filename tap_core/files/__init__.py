"""Channel files in, `.tap` files out, and back."""

from tap_core.files.decode import decode_file
from tap_core.files.describe import describe
from tap_core.files.encode import encode_file
from tap_core.files.header import Header
from tap_core.files.load import load_channels, open_channels
from tap_core.files.summary import Summary, summarise

__all__ = ["Header", "Summary", "decode_file", "describe", "encode_file", "load_channels", "open_channels", "summarise"]
