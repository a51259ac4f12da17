"""A Sionna 2 block that turns perfect CSI into what feedback would deliver."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sionna.phy import Block

from tap_core.adapters.agreed import agreed_link
from tap_core.adapters.codec_batch import CodecBatch
from tap_core.adapters.sionna_links import AXES, ServingLinks
from tap_core.adapters.sionna_rank import invertible
from tap_core.arrays import Complex, Ints
from tap_core.batch import Batch, Feedback, Index, like, to_numpy
from tap_core.calibration import calibrate
from tap_core.codec import Codec
from tap_core.encoding.inputs import MAX_WINDOW
from tap_core.errors import TapError
from tap_core.link import Link, whole_number
from tap_core.simd.threads import worker_count

_MAX_STEPS = 10**9


class CSIFeedback(Block):  # type: ignore[misc]
    """`h` [batch, rx, rx_ant, tx, tx_ant, time, fft] in; `h_hat` of the same shape, type, device and scale out.

    Time is counted in steps of `h`'s time axis, and runs on from call to call. `h_hat` holds the newest report that
    has reached the BS. The very first arrives at once, as if from initial access, so that `h_hat` is never blank.

    resource_grid: only its effective subcarriers are reported; guards and DC repeat their nearest neighbour.
    bs_array: a `PanelArray`, or ([panels,] pols, rows, cols) in Sionna's port order. None costs bits, never accuracy.
    serving: a `StreamManagement`, or a mask [(batch,) rx, tx] of the links that report; the others' `h_hat` is zero.
    report_period: steps between reports; None for one report at the start of each call.
    delay: steps from a measurement to its use.
    window, ahead: how many measurements each report draws on, and how many report periods it predicts.
    link: a calibrated `Link` of this grid and array, as `calibrate` gives. All transmitters then have its radio.
    codec: a `tap_core.codec.Codec` class, such as a 3GPP codebook or your own, in place of TAP.
    options: that codec's. TAP's are those of `Batch` and `Encoder`, such as `max_bits`, `target_nmse_db` and `track`.

    After each call, `bits` [batch, rx, tx] is what it sent. `nmse_db`, `layers` and `status` describe the newest
    reports, but a link that failed at any time in the call has the status "failed", and its cause in `errors`.
    """

    def __init__(
        self,
        resource_grid: Any,
        bs_array: Any = None,
        serving: Any = None,
        *,
        report_period: int | None = None,
        delay: int = 0,
        window: int = 1,
        ahead: float = 0,
        link: Link | None = None,
        codec: Callable[..., Codec] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(device=resource_grid.device)
        self._grid, self._array, self._options, self._ahead = resource_grid, bs_array, options, ahead
        self._link, self._codec = link, codec
        self._serving = to_numpy(getattr(serving, "rx_tx_association", True if serving is None else serving))
        self._period = None if report_period is None else whole_number("report_period", report_period, 1, _MAX_STEPS)
        self._delay = whole_number("delay", delay, 0, _MAX_STEPS)
        self._window = whole_number("window", window, 1, MAX_WINDOW)
        if (ahead or (options.get("horizon") and not codec)) and window == 1:
            raise TapError("to predict ahead or over a horizon, set window to 2 or more measurements")
        self.reset()

    def reset(self) -> None:
        """Start a new drop: forget the reports, the measurements and the time."""
        self._links: ServingLinks | None = None
        self._step = 0
        self._measurements: deque[Complex] = deque(maxlen=self._window)
        self._reports: deque[tuple[int, Complex]] = deque()  # (arrival, channels): the one in use, then those in flight

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Block would first convert all of h to the global precision and device.
        return torch.nn.Module.__call__(self, *args, **kwargs)

    def call(self, h: Any, no: Any = 0, data_no: Any = None) -> Any:
        """`no` is the noise variance in `h`, one value or one for each [batch, rx, tx]; None to estimate it.

        `data_no` is likewise the noise and interference that `layers="auto"` reckons with, if that is not `no`.
        """
        channel = _checked(h)
        links = self._links_for(channel.shape)
        noise = None if no is None else links.select("no", no)
        data_noise = None if data_no is None else links.select("data_no", data_no)
        h_hat = links.zeros_like(channel)
        bits = np.zeros(links.count, np.int64)
        errors: dict[Index, str] = {}
        in_use, since = None, 0
        for time in range(channel.shape[5]):
            if (self._step % self._period if self._period else time) == 0:
                self._newest = self._report(links, links.measure(channel, time), noise, data_noise, channel.shape[5])
                bits += self._newest.bits
                errors |= self._newest.errors
            while len(self._reports) > 1 and self._reports[1][0] <= self._step:
                self._reports.popleft()
            if in_use is not None and in_use is not self._reports[0][1]:
                links.place(in_use, h_hat, slice(since, since := time))
            in_use = self._reports[0][1]
            self._step += 1
        links.place(self._reports[0][1], h_hat, slice(since, None))
        self._account(links, bits, errors)
        return like(h_hat, h)

    def calibrate(self, h: Any, **options: Any) -> Link:
        """Learn the radio from the serving links at `h`'s first time, and start afresh with it.

        `options`, and the link that it gives, are those of `tap_core.calibrate`.
        """
        channel = _checked(h)
        links = ServingLinks(channel.shape, self._grid, self._array, self._serving)
        self._link = calibrate(agreed_link(links.link, self._link), links.measure(channel, 0), **options)
        self.reset()
        return self._link

    def _report(self, links: ServingLinks, measured: Complex, noise: Any, data_noise: Any, steps: int) -> Feedback:
        self._measurements.append(measured)
        windows = np.stack(self._measurements, axis=1) if len(self._measurements) > 1 else measured[:, None]
        ahead = self._ahead if windows.shape[1] > 1 else 0
        # A report with a horizon has other channels for each step in which it is used.
        period, horizon = self._period or steps, self._batch.horizon
        uses = [self._delay + step for step in range(period if horizon else 1)]
        laters = [min(max(use / period - ahead, 0), horizon) for use in uses]
        if isinstance(self._batch, Batch):
            later = laters if horizon else 0
            result = self._batch.feed_back(windows, noise, ahead, later=later, data_noise_var=data_noise)
            channels = result.h_hat.swapaxes(0, 1) if horizon else [result.h_hat]
        else:
            result = self._batch.feed_back(windows, noise, ahead, laters)
            channels = result.h_hat
        for use, h_hat in zip(uses, channels, strict=True):
            rebuilt = invertible(links.link, h_hat, result.nmse_db, links.cells)
            self._reports.append((self._step + use, rebuilt))
        return result

    def _account(self, links: ServingLinks, bits: Ints, errors: dict[Index, str]) -> None:
        newest = self._newest
        self.bits, self.nmse_db, self.layers, self.status = map(
            links.spread, (bits, newest.nmse_db, newest.layers, newest.status)
        )
        self.sinr_db = None if newest.sinr_db is None else links.spread(newest.sinr_db, -np.inf)
        causes = (errors | newest.errors).items()
        self.errors = {tuple(int(axis[index]) for axis in links.where): cause for index, cause in causes}
        for link in self.errors:
            self.status[link] = "failed"

    def _links_for(self, shape: tuple[int, ...]) -> ServingLinks:
        remembers = self._period or self._delay or self._window > 1 or self._options.get("track")
        if self._links is not None and self._links.sizes != shape[:5] + shape[6:]:
            if remembers:
                raise TapError(f"h has changed its shape to {shape}: call reset() before a new drop")
            self.reset()
        if self._links is None:
            threads = worker_count(self._options.get("workers"))
            links = ServingLinks(shape, self._grid, self._array, self._serving, threads)
            link, options = agreed_link(links.link, self._link), self._options
            self._batch = (
                CodecBatch(self._codec, link, links.count, **options) if self._codec else Batch(link, **options)
            )
            self._links = links
        return self._links


def _checked(h: Any) -> Any:
    channel = to_numpy(h)
    if channel.ndim != 7 or not channel.shape[5] or channel.dtype.kind != "c":
        raise TapError(f"h must be complex with axes {AXES}, not {channel.dtype} of shape {channel.shape}")
    return channel
