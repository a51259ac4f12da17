"""State that follows its steps from process to process, and is pickled as seldom as can be."""

import io
import os
import pickle
from collections import OrderedDict
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Portable(Generic[T]):
    """Holds a value. Once that has left a process it stays pickled until it is opened, however often it moves on.

    `shared` is a large part of the value that every process has already, and is left out of the pickle.
    """

    def __init__(self, value: T | None, shared: object, name: bytes = b"", pickled: bytes = b"") -> None:
        self._value, self._shared, self._name, self._pickled = value, shared, name or os.urandom(16), pickled

    def open(self, shared: object) -> T:
        """The value, which may be changed in place."""
        if self._value is None:
            self._value = SENT.take(self._name, self._pickled) or _Unpickler(self._pickled, shared).load()
            self._shared, self._pickled = shared, b""
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        if self._value is None:
            return Portable, (None, None, self._name, self._pickled)
        pickled = _pickled(self._value, self._shared)
        SENT.put(self._name, pickled, self._value)
        return Portable, (None, None, self._name, pickled)


class _Sent:
    """The values that this process last sent away, which it need not unpickle if they come back unchanged."""

    def __init__(self) -> None:
        self.most_bytes = 0
        """Only a worker keeps any, since it never uses a value again after sending it."""
        self._values: OrderedDict[bytes, tuple[bytes, Any]] = OrderedDict()
        self._bytes = 0

    def put(self, name: bytes, pickled: bytes, value: Any) -> None:
        if self.most_bytes:
            self._values[name] = pickled, value
            self._bytes += len(pickled)
        while self._bytes > self.most_bytes:
            self.take(next(iter(self._values)), b"")

    def take(self, name: bytes, pickled: bytes) -> Any:
        sent, value = self._values.pop(name, (b"", None))
        self._bytes -= len(sent)
        return value if sent == pickled else None


SENT = _Sent()


class _Shared:
    """Stands for the shared part in a pickle."""


def _pickled(value: object, shared: object) -> bytes:
    def reduce(part: object) -> Any:
        return (_Shared, ()) if part == shared else part.__reduce_ex__(pickle.HIGHEST_PROTOCOL)

    pickler = pickle.Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {type(shared): reduce}
    pickler.dump(value)
    return file.getvalue()


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, shared: object) -> None:
        super().__init__(io.BytesIO(pickled))
        self._shared = shared

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return (lambda: self._shared) if found is _Shared else found
