"""Names for array types. Axes are given where an array is used, in these words:

time, rx (UE antenna), port (BS antenna), subcarrier, layer, tap, ray;
site: a position on the panel, row by row; branch: one BS polarisation as one UE antenna or layer sees it.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tap_core.errors import TapError

Complex = NDArray[np.complexfloating[Any, Any]]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]


def as_array(name: str, value: ArrayLike) -> NDArray[Any]:
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TapError(f"{name} must be an array of numbers: {error}") from error
