"""`unpack_mat.py FILE`: write a MAT v5 file's outline as a line of JSON, and then its arrays' column-major bytes.

It runs in a process of its own, because a damaged file can crash SciPy's reader.
"""

import json
import sys
import warnings
from functools import cache
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse
from numpy.typing import NDArray

_ALIGNMENT = 16


class Unpacker:
    def __init__(self, path: str) -> None:
        self._path, self._size = path, 0
        self._arrays: list[NDArray[Any]] = []
        self._with_classes = cache(lambda: scipy.io.loadmat(path, appendmat=False, mat_dtype=True))

    def run(self) -> None:
        contents = scipy.io.loadmat(self._path, appendmat=False)
        fields = {name: [self._outline(value, (name,))] for name, value in contents.items() if name[:2] != "__"}
        line = json.dumps({"shape": (), "fields": fields}).encode()
        sys.stdout.buffer.write(line + b" " * (-(len(line) + 1) % _ALIGNMENT) + b"\n")
        for values in self._arrays:
            sys.stdout.buffer.write(values.ravel("F").view(np.uint8).data)
            sys.stdout.buffer.write(bytes(-values.nbytes % _ALIGNMENT))

    def _outline(self, value: Any, keys: tuple[Any, ...]) -> dict[str, Any]:
        """An array's shape, dtype and offset; a container's shape and fields ("" for cells); or a problem."""
        if scipy.sparse.issparse(value):
            return {"problem": "it is sparse; save full() of it"}
        if type(value) is not np.ndarray:
            return {"problem": "it is a MATLAB object or an empty struct; save plain arrays"}
        if value.dtype.hasobject:
            places = [place[::-1] for place in np.ndindex(value.shape[::-1])]
            fields = {
                field: [self._outline(value[field][place], (*keys, field, place)) for place in places]
                for field in value.dtype.names or ()
            } or {"": [self._outline(value[place], (*keys, place)) for place in places]}
            return {"shape": value.shape, "fields": fields}
        if value.dtype.kind in "iu" and value.size > 1:
            # MATLAB stores doubles that happen to be whole as integers. Only this way of loading says which
            # they were, but it drops imaginary parts, so it cannot be the only one.
            value = self._with_classes()
            for key in keys:
                value = value[key]
        self._arrays.append(value)
        offset, self._size = self._size, self._size + value.nbytes + -value.nbytes % _ALIGNMENT
        return {"shape": value.shape, "dtype": value.dtype.str, "offset": offset}


if __name__ == "__main__":
    warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
    Unpacker(sys.argv[1]).run()
