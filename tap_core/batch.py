"""Feedback for many links in one call, on every core."""

import itertools
import math
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tap_core.arrays import Floats, Ints, as_array
from tap_core.decoder import Decoder
from tap_core.encoder import Encoder
from tap_core.encoding.job import Coded
from tap_core.encoding.many import code_many, suits
from tap_core.encoding.many_calibrated import code_many_calibrated
from tap_core.encoding.measured import FirstDelays, broadcast_mask
from tap_core.errors import TapError
from tap_core.link import Link
from tap_core.simd.threads import share, worker_count

Index = tuple[int, ...]

_CHUNKS_A_WORKER, _LARGEST_CHUNK = 8, 64


class Feedback(NamedTuple):
    """What the BS learns. Every array but `h_hat` has one value for each link."""

    h_hat: Any
    """The rebuilt channels [..., rx or layer, port, subcarrier]; zero for a link that failed."""
    bits: Ints
    nmse_db: Floats
    """The encoder's estimate; 0 for a link that failed."""
    status: NDArray[np.str_]
    """One of "ok"; "missed": the target was not met; "empty": the channel is zero; "failed": see `errors`."""
    errors: dict[Index, str]
    """The cause of each failure, by the link's index."""
    layers: Ints
    """The layers that each precoder report delivers; 0 for other reports."""
    sinr_db: Floats | None = None
    """With `layers="auto"`, each layer's SINR [..., layer], and −inf beyond a report's rank."""


class _Asked(NamedTuple):
    """What one call asks of one link."""

    noise_var: float | None
    data_noise_var: float | None
    ahead: float
    measured: ArrayLike | FirstDelays | None
    later: Floats


class Batch:
    """Both ends of many links that share one `Link`. `options` are those of `Encoder`.

    With `track=True`, each position in the batch is one UE, whose state lasts from call to call.
    """

    def __init__(self, link: Link, *, workers: int | None = None, **options: Any) -> None:
        self.link = link
        self._workers = worker_count(workers)
        self._options = options
        self._probe = Encoder(link, **options)
        self.horizon = self._probe.options.horizon
        self._tracked: dict[Index, tuple[Encoder, Decoder]] = {}

    def reset(self) -> None:
        """Forget what tracking has learned."""
        self._tracked.clear()

    def feed_back(
        self,
        windows: Any,
        noise_var: ArrayLike | None = None,
        ahead: float = 0,
        out: Any = None,
        *,
        measured: Any = None,
        later: ArrayLike = 0,
        data_noise_var: ArrayLike | None = None,
    ) -> Feedback:
        """Encode and decode `windows` [..., time, rx, port, subcarrier], a NumPy array or a torch tensor.

        The two noises are one value or one for each link. Links are read one at a time, so `windows` may be a memory
        map or an HDF5 data set. So may `out`, which receives `h_hat`. `measured` is as for `Encoder.encode`, and
        `later` as for `Decoder.decode`; a list of times gives `h_hat` an axis for them, after the links'.
        """
        source = to_numpy(windows)
        if len(source.shape) < 5 or tuple(source.shape[-3:]) != self.link.shape:
            expected = ", ".join(map(str, self.link.shape))
            raise TapError(f"windows must have shape [link..., time, {expected}], not {tuple(source.shape)}")
        # What would fail every link is the caller's mistake, and raises here.
        common_noise = float(noise_var) if isinstance(noise_var, int | float) else None
        for_all = measured is None or isinstance(measured, FirstDelays)
        masks = None if for_all else broadcast_mask(to_numpy(measured), tuple(source.shape))
        blank = np.zeros(source.shape[-4:], source.dtype)
        self._probe.encode(blank, common_noise, ahead, measured=measured if for_all else None)
        options, laters = self._probe.options, _checked_laters(later, self.horizon)
        links = tuple(source.shape[:-4])
        noise = None if noise_var is None else _for_each_link("noise_var", noise_var, links)
        data_noise = None if data_noise_var is None else _for_each_link("data_noise_var", data_noise_var, links)
        shape = (*links, *laters.shape, options.layers or self.link.rx, *self.link.shape[1:])
        if out is not None and (tuple(out.shape) != shape or getattr(out.dtype, "kind", None) != "c"):
            raise TapError(
                f"out must be a complex NumPy array of shape {shape}, not {out.dtype} of shape {tuple(out.shape)}"
            )
        if isinstance(out, np.ndarray) and isinstance(source, np.ndarray) and np.may_share_memory(source, out):
            source = source.copy()  # A link may be read again after its own result, or another's, has been written.
        h_hat = np.empty(shape, np.result_type(source.dtype, np.complex64)) if out is None else out
        bits, layers = np.zeros(links, np.int64), np.zeros(links, np.int64)
        sinr_db = np.full((*links, shape[-3]), -np.inf) if options.chooses_rank else None
        result = Feedback(h_hat, bits, np.zeros(links), np.full(links, "ok", "U6"), {}, layers, sinr_db)

        def work(indices: Iterator[Index]) -> None:
            shared = self._new_ends()
            for index in indices:
                ends = self._tracked_ends(index) if self._options.get("track") else shared
                own, of_data = (None if values is None else float(values[index]) for values in (noise, data_noise))
                asked = _Asked(own, of_data, ahead, measured if masks is None else masks[index], laters)
                self._feed_back_one(ends, source[index], asked, result, index)

        def work_in_chunks(starts: Iterator[int]) -> None:
            for start in starts:
                rest = self._feed_back_many(source, noise, result, slice(start, start + chunk))
                work(tuple(map(int, np.unravel_index(start + place, links))) for place in rest)

        count = math.prod(links)
        whole_snapshots = source.shape[-4] == 1 and measured is None and not laters.ndim
        if whole_snapshots and suits(options) and _is_plain(h_hat) and _is_plain(source):
            chunk = min(count // (_CHUNKS_A_WORKER * self._workers) + 1, _LARGEST_CHUNK)
            share(work_in_chunks, iter(range(0, count, chunk)), min(self._workers, count))
        else:
            share(work, itertools.product(*map(range, links)), min(self._workers, count))
        return result._replace(h_hat=like(h_hat, windows)) if out is None else result

    def _feed_back_many(self, source: Any, noise: Floats | None, into: Feedback, chunk: slice) -> list[int]:
        """Gives the places in the chunk that need more than rays, or have a fault."""
        link, options = self.link, self._probe.options
        snapshots, h_hat = (array.reshape(-1, *link.shape)[chunk] for array in (source, into.h_hat))
        code = code_many_calibrated if link.calibration else code_many
        found, final = code(link, options, snapshots, None if noise is None else noise.flat[chunk], h_hat)
        coded = Coded(b"", found.taps, found.error, found.noise, found.absorbed, found.noise_std)
        into.bits.flat[chunk] = 8 * found.length * final
        into.nmse_db.flat[chunk] = 10 * np.log10(
            np.divide(found.error, 1 - found.noise, where=final, out=np.ones(len(final)))
        )
        into.status.flat[chunk] = np.where(
            final & (options.target > 0) & (coded.meets(options.target) == 0), "missed", "ok"
        )
        return [int(place) for place in np.flatnonzero(~final)]

    def _feed_back_one(
        self,
        ends: tuple[Encoder, Decoder],
        window: Any,
        asked: _Asked,
        into: Feedback,
        index: Index,
    ) -> None:
        encoder, decoder = ends
        try:
            report = encoder.encode(
                window, asked.noise_var, asked.ahead, measured=asked.measured, data_noise_var=asked.data_noise_var
            )
            taps = decoder.read(report)
            for time, later in np.ndenumerate(asked.later):
                into.h_hat[index + time] = taps.at(float(later)).rows(into.h_hat.shape[-3])
        except TapError as error:
            into.h_hat[index], into.status[index], into.errors[index] = 0, "failed", str(error)
            self._tracked.pop(index, None)
            return
        into.bits[index], into.nmse_db[index], into.layers[index] = report.bits, report.nmse_db, report.layers
        if into.sinr_db is not None:
            into.sinr_db[index][: report.layers] = taps.sinr_db[: report.layers]
        if report.taps == 0 and report.nmse_db < 0:  # Sending nothing is right only for a channel of zeros.
            into.status[index] = "empty"
        elif not report.target_met:
            into.status[index] = "missed"

    def _new_ends(self) -> tuple[Encoder, Decoder]:
        return Encoder(self.link, **self._options), Decoder(self.link)

    def _tracked_ends(self, index: Index) -> tuple[Encoder, Decoder]:
        if index not in self._tracked:
            self._tracked[index] = self._new_ends()
        return self._tracked[index]


def to_numpy(array: Any) -> Any:
    """A tensor's values, or any other array as it is, unread."""
    if _is_tensor(array):
        return array.numpy(force=True)
    return array if hasattr(array, "shape") else np.asarray(array)


def like(array: Any, original: Any) -> Any:
    """`array` as a tensor on the same device, if `original` is a tensor."""
    return sys.modules["torch"].from_numpy(array).to(original.device) if _is_tensor(original) else array


def _is_plain(array: Any) -> bool:
    """Whether kernels can use it where it lies."""
    return isinstance(array, np.ndarray) and array.dtype == np.complex64 and array.flags.c_contiguous


def _is_tensor(array: Any) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def _checked_laters(later: ArrayLike, horizon: int) -> Floats:
    laters = as_array("later", later)
    if laters.ndim > 1 or laters.dtype.kind not in "iuf" or not ((laters >= 0) & (laters <= horizon)).all():
        raise TapError(f"later must be one time or a list of them, from 0 to the horizon, {horizon}, not {later!r}")
    return laters.astype(float)


def _for_each_link(name: str, noise_var: ArrayLike, links: Index) -> Floats:
    try:
        return np.broadcast_to(np.asarray(to_numpy(noise_var), float), links)
    except ValueError:
        raise TapError(f"{name} must be one number, or broadcast to the links' shape {links}") from None
