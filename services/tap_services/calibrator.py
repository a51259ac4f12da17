"""Learning a radio at the BS, while it goes on serving."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np

from tap_core import Link, TapError, Taps
from tap_core.arrays import Complex
from tap_core.calibration import learn
from tap_core.calibration.sample import MAX_UES
from tap_services import wire
from tap_services.v1 import bs_pb2


class Calibrator:
    """One calibration at a time, on a thread of its own, so that its seconds keep no report waiting for a worker."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "calibrator")

    async def from_channels(self, link: Link, channels: Complex) -> bs_pb2.CalibrateResponse:
        return await self._learn(link, lambda: channels)

    async def from_reports(self, link: Link, reports: Sequence[Taps], most_bytes: int) -> bs_pb2.CalibrateResponse:
        """From the first of `reports` that are whole channels on this link, under any calibration."""
        usable = [taps for taps in reports if not taps.layers and taps.link.uncalibrated == link.uncalibrated]
        if not usable:
            raise TapError(
                "the BS holds no whole channel on this link in this simulation and cell: "
                "send a few dozen named UEs' reports first, without layers, or give channels"
            )
        count = min(MAX_UES, max(most_bytes // (8 * link.rx * link.ports * link.subcarriers), 1))
        del usable[count:]
        return await self._learn(link, lambda: np.stack([taps.rebuild() for taps in usable]))

    async def _learn(self, link: Link, make_channels: Callable[[], Complex]) -> bs_pb2.CalibrateResponse:
        is_over = threading.Event()

        def stop_if_abandoned(_share_done: float) -> None:
            if is_over.is_set():
                raise CancelledError

        def work() -> bs_pb2.CalibrateResponse:
            channels = make_channels()
            verdict = learn(link, channels, progress=stop_if_abandoned)
            return bs_pb2.CalibrateResponse(
                saved=verdict.link.to_bytes(),
                calibration=wire.link_message(verdict.link).calibration,
                changed=verdict.changed,
                saving=verdict.saving,
                ues=len(channels),
                summary=verdict.message,
            )

        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        finally:
            is_over.set()
