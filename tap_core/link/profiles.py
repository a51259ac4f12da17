"""The links that the emulator, the evaluation and the benchmarks know by name."""

from tap_core.link.link import Link

WIDE = Link(1620, 60e3, rows=8, cols=8)
"""The paper's size: 100 MHz on every subcarrier."""
NR = Link(273, 360e3, rx=2, pols=2, rows=2, cols=8)
"""What 5G's CSI-RS gives at 100 MHz: one sample a resource block."""
PROFILES = {"wide": WIDE, "nr": NR}
