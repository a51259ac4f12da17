"""Feedback for many links in one call, on every core."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tap_core.arrays import Complex, Floats, Ints, as_array
from tap_core.decoder import Decoder
from tap_core.encoder import Encoder
from tap_core.encoding.job import Coded
from tap_core.encoding.many import code_many, suits
from tap_core.encoding.measured import FirstDelays, broadcast_mask
from tap_core.encoding.options import non_negative
from tap_core.errors import TapError
from tap_core.link import Link
from tap_core.simd.threads import share, worker_count
from tap_core.workers.blas import one_blas_thread
from tap_core.workers.interrupts import plain_interrupts
from tap_core.workers.line import Parcel
from tap_core.workers.portable import Portable
from tap_core.workers.spread import Task, spread

Index = tuple[int, ...]
Ends = tuple[Encoder, Decoder]
# Plain tuples, since named ones take several times as long to cross to a worker.
Asked = tuple[float | None, float | None, ArrayLike | FirstDelays | None, Portable[Ends] | None]
"""One link's `noise_var`, `data_noise_var` and `measured`, and its ends if it is tracked."""
Outcome = tuple[int, float, str, int, tuple[float, ...], Portable[Ends] | None]
"""One link's bits, NMSE, status, layers and SINRs, and its ends if it is tracked."""

_SMALLEST_CHUNKS_A_THREAD, _LARGEST_CHUNK = 24, 64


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


class Batch:
    """Both ends of many links that share one `Link`. `options` are those of `Encoder`.

    With `track=True`, each position in the batch is one UE, whose state lasts from call to call.
    """

    def __init__(self, link: Link, *, workers: int | None = None, **options: Any) -> None:
        self.link = link
        self._workers, self._threads = workers, worker_count(workers)
        self._options = options
        self._probe = Encoder(link, **options)
        self._checked_call: tuple[Any, ...] = ()
        self.horizon = self._probe.options.horizon
        self._tracked: dict[Index, Portable[Ends]] = {}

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
        for_all = measured is None or isinstance(measured, FirstDelays)
        masks = None if for_all else broadcast_mask(to_numpy(measured), tuple(source.shape))
        common_noise = float(noise_var) if isinstance(noise_var, int | float) else None
        ahead, window_shape = non_negative("ahead", ahead), tuple(source.shape[-4:])
        self._check(window_shape, source.dtype, common_noise, ahead, measured if for_all else None)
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

        whole_snapshots = source.shape[-4] == 1 and measured is None and not laters.ndim
        rest: Sequence[int] = range(math.prod(links))
        if whole_snapshots and suits(self.link, options) and _is_plain(h_hat) and _is_plain(source):
            rest = self._feed_back_plain(source, noise, result)

        def parcel(place: int) -> Parcel:
            index = _index(rest[place], links)
            own, of_data = (None if values is None else float(values[index]) for values in (noise, data_noise))
            # A link's ends are put back with its result, so one that an interrupt catches starts afresh.
            ends = (self._tracked.pop(index, None) or self._new_ends()) if options.track else None
            return source[index], (own, of_data, measured if masks is None else masks[index], ends)

        def keep(place: int, rebuilt: Complex, outcome: Outcome | str) -> None:
            self._keep(result, _index(rest[place], links), rebuilt, outcome)

        step = _RoundTrip((self._probe, Decoder(self.link)), ahead, laters, shape[-3])
        step_bytes = (math.prod(window_shape) + math.prod(shape[len(links) :])) * max(source.dtype.itemsize, 8)
        spread(Task(len(rest), parcel, step, keep, step_bytes), self._workers)
        return result._replace(h_hat=like(h_hat, windows)) if out is None else result

    def _check(self, *call: Any) -> None:
        """What would fail every link is the caller's mistake, and raises here."""
        if call != self._checked_call:
            shape, dtype, noise_var, ahead, measured = call
            self._probe.encode(np.zeros(shape, dtype), noise_var, ahead, measured=measured)
            self._checked_call = call

    def _feed_back_plain(self, source: Any, noise: Floats | None, into: Feedback) -> list[int]:
        """Many links at a time, which needs no processes. Gives the places of those that are left."""
        _load_ray_coder()
        rest = list[int]()

        def work(chunks: Iterator[slice]) -> None:
            for chunk in chunks:
                rest.extend([chunk.start + place for place in self._feed_back_many(source, noise, into, chunk)])

        chunks = [*_shrinking_chunks(into.bits.size, self._threads)]
        with plain_interrupts(), one_blas_thread():
            share(work, iter(chunks), min(self._threads, len(chunks)))
        return rest

    def _feed_back_many(self, source: Any, noise: Floats | None, into: Feedback, chunk: slice) -> list[int]:
        """Gives the places in the chunk that need more than rays, or have a fault."""
        link, options = self.link, self._probe.options
        snapshots, h_hat = (array.reshape(-1, *link.shape)[chunk] for array in (source, into.h_hat))
        found, final = code_many(link, options, snapshots, None if noise is None else noise.flat[chunk], h_hat)
        coded = Coded(b"", found.taps, found.error, found.noise, found.absorbed, found.noise_std)
        into.bits.flat[chunk] = 8 * found.length * final
        into.nmse_db.flat[chunk] = 10 * np.log10(
            np.divide(found.error, 1 - found.noise, where=final, out=np.ones(len(final)))
        )
        into.status.flat[chunk] = np.where(
            final & (options.target > 0) & (coded.meets(options.target) == 0), "missed", "ok"
        )
        return [int(place) for place in np.flatnonzero(~final)]

    def _keep(self, into: Feedback, index: Index, rebuilt: Complex, outcome: Outcome | str) -> None:
        into.h_hat[index] = rebuilt
        if isinstance(outcome, str):
            into.status[index], into.errors[index] = "failed", outcome
            return
        into.bits[index], into.nmse_db[index], into.status[index], into.layers[index], sinr_db, ends = outcome
        if into.sinr_db is not None:
            into.sinr_db[index][: len(sinr_db)] = sinr_db
        if ends:
            self._tracked[index] = ends

    def _new_ends(self) -> Portable[Ends]:
        return Portable((Encoder(self.link, **self._options), Decoder(self.link)), self.link)


@dataclass(frozen=True)
class _RoundTrip:
    """One link's way to the BS, which any thread or process can take."""

    untracked: Ends
    """They keep nothing, so they serve any number of links at once."""
    ahead: float
    laters: Floats
    rows: int

    def __call__(self, window: Complex, asked: Asked) -> tuple[Complex, Outcome | str]:
        """The rebuilt channel and the outcome, or zero and the cause of a failure."""
        noise_var, data_noise_var, measured, tracked = asked
        encoder, decoder = tracked.open(self.untracked[0].link) if tracked else self.untracked
        try:
            report = encoder.encode(window, noise_var, self.ahead, measured=measured, data_noise_var=data_noise_var)
            taps = decoder.read(report)
            times = [taps.at(later).rows(self.rows) for later in self.laters.ravel().tolist()]
        except TapError as error:
            return np.zeros((), np.complex64), str(error)
        is_empty = report.taps == 0 and report.nmse_db < 0  # Sending nothing is right only for a channel of zeros.
        status = "empty" if is_empty else "ok" if report.target_met else "missed"
        outcome = report.bits, report.nmse_db, status, report.layers, taps.sinr_db[: report.layers], tracked
        return times[0] if len(times) == 1 else np.reshape(times, (-1, self.rows, *window.shape[-2:])), outcome


@cache
def _load_ray_coder() -> None:
    """The kernel for many links calls `Encoder`'s if those are loaded, and else copies that round differently."""
    Encoder(link := Link(32, 1e6, cols=1)).encode(np.ones((1, *link.shape)), 0)


def _shrinking_chunks(count: int, threads: int) -> Iterator[slice]:
    """Few, since each holds the GIL for a while, and small at the end, so that the threads finish together."""
    start, least = 0, count // (_SMALLEST_CHUNKS_A_THREAD * threads) + 1
    while start < count:
        size = min(max((count - start) // (2 * threads - 1), least), _LARGEST_CHUNK)
        yield slice(start, start := start + size)


def _index(place: int, links: Index) -> Index:
    return (place,) if len(links) == 1 else tuple(map(int, np.unravel_index(place, links)))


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
