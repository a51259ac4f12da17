"""How large a link may be. Kernels size their memory by these."""

MIN_TONES, MAX_TONES = 12, 4096
MAX_SPAN = 16384
MAX_PORTS = 256
MAX_PANELS = 16
MAX_RX = 8
