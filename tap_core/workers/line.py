"""Messages between two processes. They lie in shared memory, so sending never waits for the other end."""

import mmap
import os
import pickle
import socket
import struct
import tempfile
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Parcel = tuple[NDArray[Any], Any]
"""An array, which is copied once, and whatever goes with it, which is pickled."""

IN_FLIGHT = 2
"""How many messages may be on their way in each direction, counting the one that is being read."""
ROOM_BYTES = 2**24
"""For the arrays of one message."""

_LENGTH = struct.Struct("<Q")
_ALIGNMENT = 64


def new_box() -> int:
    """The descriptor of a file for one message. It has no name, so it ends with its users, and needs no /dev/shm."""
    if hasattr(os, "memfd_create"):
        os.ftruncate(box := os.memfd_create("tap-csi"), ROOM_BYTES)
        return box
    with tempfile.TemporaryFile() as file:
        file.write(bytes(ROOM_BYTES))  # Under a memory map, a full disk would kill the process.
        return os.dup(file.fileno())


class Line:
    """One end. `bell` announces each message. The other end takes the 2·IN_FLIGHT `boxes` in reverse order."""

    def __init__(self, bell: socket.socket, boxes: Sequence[int]) -> None:
        self.bell = bell
        mapped = [(box, mmap.mmap(box, ROOM_BYTES)) for box in boxes]
        self._outgoing, self._incoming = deque(mapped[:IN_FLIGHT]), deque(mapped[::-1][:IN_FLIGHT])

    def send(self, note: Any, parcels: Iterable[Parcel]) -> None:
        (box, memory), offset, placed = self._outgoing[0], 0, []
        for array, rest in parcels:
            np.ndarray(array.shape, array.dtype, memory, offset)[...] = array
            placed.append((array.shape, array.dtype.str, offset, rest))
            offset += array.nbytes + -array.nbytes % _ALIGNMENT
        pickled = pickle.dumps((note, placed), pickle.HIGHEST_PROTOCOL)
        self.bell.sendall(_LENGTH.pack(os.pwrite(box, pickled, ROOM_BYTES)))
        self._outgoing.rotate()

    def receive(self) -> tuple[Any, list[Parcel]]:
        """The arrays are views, which hold until this end next sends."""
        length = self.bell.recv(_LENGTH.size, socket.MSG_WAITALL)
        if not length:
            raise EOFError
        box, memory = self._incoming[0]
        self._incoming.rotate()
        note, placed = pickle.loads(os.pread(box, _LENGTH.unpack(length)[0], ROOM_BYTES))
        return note, [(np.ndarray(shape, dtype, memory, offset), rest) for shape, dtype, offset, rest in placed]
