"""The UE's end of its tracked reports: what the BS holds, and what ties the next report to that."""

import secrets
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from tap_core.arrays import Complex
from tap_core.encoding.job import NO_MEMORY, Coded, Job, Snapshot
from tap_core.format.chain import Chain
from tap_core.format.pieces import MOST_PIECES, room_in_pieces, split_key
from tap_core.format.scene import UPDATE
from tap_core.format.syntax import OPENINGS

_KEY_PIECES = (4, 8, MOST_PIECES)
"""A key that is sent in pieces gets the first of these counts that holds a ray."""


class Sender:
    def __init__(self) -> None:
        self._chain, self._sent = Chain(), 0
        self.reset()

    def reset(self) -> None:
        self._memory, self._first, self._epoch = NO_MEMORY, self._sent, 0
        self._pieces: deque[Coded] = deque()
        self._earlier: Complex | None = None

    @property
    def is_tracking(self) -> bool:
        return bool(self._memory.scene or self._memory.held)

    def next_report(self, job: Job, newest: Snapshot, code: Callable[[Job], Coded]) -> tuple[Coded, int, int]:
        """The report as it is sent, with its epoch and its place in that."""
        if not self._pieces:
            job = job._replace(memory=self._memory, sent=self._sent, counter=self._chain.counter, earlier=self._earlier)
            coded = code(job)
            pieces = self._key_in_pieces(job, coded, code) if newest.power and not coded.taps else None
            self._pieces.extend(pieces or [self._chained(coded)])
            self._earlier = newest.h.copy() if coded.examined else None
        # Drawn only now, so that copies of a new encoder do not share it.
        self._epoch, self._sent = self._epoch or 1 + secrets.randbits(63), self._sent + 1
        return self._pieces.popleft(), self._epoch, self._sent - 1 - self._first

    @property
    def has_pieces(self) -> bool:
        return bool(self._pieces)

    def _chained(self, coded: Coded) -> Coded:
        chain, self._memory = self._chain, coded.memory
        if OPENINGS[coded.payload[0]].kind != UPDATE:
            self._chain = chain.after_key(coded.payload, chain.counter)
            return coded
        self._chain = chain.after(coded.payload)
        return coded._replace(payload=chain.scrambled(coded.payload))

    def _key_in_pieces(self, job: Job, empty: Coded, code: Callable[[Job], Coded]) -> list[Coded] | None:
        """Where the budget is what left a channel's report empty. Updates then build on that key."""
        budget = job.options.max_bits
        for count in _KEY_PIECES if budget and not job.options.layers else ():
            options = replace(job.options, max_bits=room_in_pieces(count, budget or 0))
            key = code(job._replace(options=options, memory=NO_MEMORY))
            if key.taps:
                return [empty._replace(payload=piece) for piece in split_key(self._chained(key).payload, budget or 0)]
        return None
