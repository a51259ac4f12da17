"""The single-panel codebooks of 3GPP TS 38.214 v19.4.0 §5.2.2.2, each a `tap_core.codec.Codec`.

Bits are the PMI fields of TS 38.212, and the part 1 field that tells their length. RI and CQI are not counted,
since every method needs them. A link or an option that the standard does not allow raises `TapError`.
"""

from tap_lab.baselines.codebooks.enhanced_type2 import DopplerType2, EnhancedType2
from tap_lab.baselines.codebooks.type1 import Type1
from tap_lab.baselines.codebooks.type2 import Type2

__all__ = ["DopplerType2", "EnhancedType2", "Type1", "Type2"]
