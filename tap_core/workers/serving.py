"""A worker process. It answers each message in turn, and ends when its parent does or has long sent none."""

import pickle
import socket
import sys
from contextlib import suppress
from functools import lru_cache

from tap_core.workers.allocator import keep_large_blocks
from tap_core.workers.line import Line
from tap_core.workers.portable import SENT

_IDLE_S = 300
_KEPT_STATE_BYTES = 2**26

_unpickled = lru_cache(maxsize=8)(pickle.loads)


def _serve(line: Line) -> None:
    pickled_step = b""
    while True:
        new_step, parcels = line.receive()
        pickled_step = new_step or pickled_step
        try:
            step = _unpickled(pickled_step)
            line.send(None, (step(*parcel) for parcel in parcels))
        except Exception:
            line.send(None, ())  # The parent takes these steps itself, and so raises the error where it belongs.


def main() -> None:
    bell, *boxes = map(int, sys.argv[1:])
    SENT.most_bytes = _KEPT_STATE_BYTES
    keep_large_blocks()
    with socket.socket(fileno=bell) as ringing, suppress(EOFError, ConnectionError, TimeoutError):
        ringing.settimeout(_IDLE_S)
        _serve(Line(ringing, boxes[::-1]))
