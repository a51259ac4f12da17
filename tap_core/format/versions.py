"""The report formats, and how they differ. One parser reads them all, and encoders write the newest.

Each difference is named here by the first format that has it, so the syntax reads `if config.format >= NAME`.
"""

FORMAT = 2
FORMATS = range(1, FORMAT + 1)
RELEASED = (1,)
"""Their syntax and their priors never change."""

EXTENSIONS = 2
"""An extension follows the scene in place of format 1's remainder, and an update may be of taps."""
CHAINED = 2
"""An update's counter and bytes depend on all reports since its key. Before, the counter rose by one."""
HORIZONS = 2
"""A report may have a horizon, and then gives each ray a Doppler."""
LAYER_SINR = 2
"""A precoder report may carry its layers' SINRs."""
PANELS = 2
"""A link may have several panels."""
