"""Which methods each experiment tries, and at which settings."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, get_args

from tap_core import Link
from tap_lab.baselines.codebooks import EnhancedType2, Type1, Type2
from tap_lab.baselines.codebooks.combination import Aim
from tap_lab.baselines.combined import Combined
from tap_lab.baselines.csinet import GROUP, CsiNetLstmUpa, CsiNetUpa
from tap_lab.baselines.greedy import Omp, PeakPicking
from tap_lab.baselines.lasso import Lasso
from tap_lab.baselines.method import CannotRun, Method, PerfectCsi
from tap_lab.baselines.swept import Swept, every
from tap_lab.baselines.tap import Tap
from tap_lab.baselines.tval3 import Tval3
from tap_lab.evaluation.learning import trained_csinet
from tap_lab.evaluation.measures import Learned, Trial
from tap_lab.evaluation.scope import Scope

SHIPPED, BEST, TRACKED, PAPER = "TAP", "TAP best effort", "TAP tracking", "TAP paper"
TYPE1, TYPE2, ETYPE2, DOPPLER, TRANSFORMER = "Type I", "Type II", "eType II", "eType II Doppler", "Transformer"
FLOOR_DB = -50.0
"""Errors count down to here, so that a few nearly exact channels cannot carry a mean."""
TARGET_DB = -20.0
PAPER_TAPS = 20
EXACT_WIDTH = 16
TRACKED_REPORTS = 8
NOISY_WINDOW = 8
RANKS = (1, 2, 3, 4)
SUBBAND_BLOCKS = (4, 8, 16, 32)
MOST_BITS, MOST_PRECODER_BITS, MOST_VARIANT_BITS = 8192, 2048, 512
"""TAP's largest budgets. Larger reports would take most of a sweep's time."""
SMALL_REPORT_BITS = 304
"""About the size of eType II's paramCombination 6 at rank 1. Higher ranks take twice as much."""
VARIANTS: dict[str, dict[str, Any]] = {
    "DelayNet, refined": {"finder": "delaynet", "method": "taps"},
    "Pursuit, refined": {"finder": "pursuit", "method": "taps"},
    "DelayNet, refined, rays": {"finder": "delaynet"},
    "Pursuit, refined, rays": {"finder": "pursuit"},
    "Pursuit, refined, rays, best effort": {"finder": "pursuit", "effort": "best"},
}


def tap_within(name: str, budgets: Iterable[int], most: int, **options: Any) -> Tap:
    return Tap(name, tuple({"max_bits": bits, **options} for bits in budgets if bits <= most))


def paper(taps: tuple[int, ...], widths: tuple[int, ...]) -> Tap:
    return Tap(PAPER, tuple({"method": "paper", "max_taps": k, "amplitude_bits": b} for k in taps for b in widths))


def csinet(scope: Scope, kind: type[CsiNetUpa | CsiNetLstmUpa], widths: tuple[int, ...]) -> Learned:
    return Learned(kind.name, trained_csinet, (kind, widths, scope.csinet))


def codebooks(scope: Scope, rank: int) -> list[Method]:
    """Every setting that the standard has. Each link allows only some of them."""
    by_subband, aims = {"layers": [rank], "subband": SUBBAND_BLOCKS}, get_args(Aim)
    return [
        Swept(TYPE1, Type1, ({"layers": rank, "wideband": True}, *every(**by_subband))),
        Swept(TYPE2, Type2, every(**by_subband, beams=(2, 3, 4), aim=aims)),
        Swept(ETYPE2, EnhancedType2, every(**by_subband, combination=scope.combinations, r=(1, 2), aim=aims)),
    ]


def _sparse(scope: Scope, taps: tuple[int, ...], widths: tuple[int, ...]) -> list[Method]:
    """The rivals that could take any link."""
    return [
        paper(taps, widths),
        Omp(taps, widths),
        Lasso(scope.coefficients, tuple(width for width in widths if width >= 4)),
        Omp(taps, widths, off_grid=False),
        PeakPicking(taps, widths),
    ]


def _tval3(scope: Scope, widths: tuple[int, ...]) -> Tval3:
    """Few measurements do best on a shallow patch."""
    return Tval3(tuple((2 * count, min(max(count // 8, 8), 64)) for count in scope.coefficients[::-2]), widths)


def fidelity(scope: Scope) -> Iterator[Trial]:
    methods: list[Method | Learned] = [
        tap_within(SHIPPED, scope.budgets, MOST_BITS, target_nmse_db=FLOOR_DB),
        Tap(SHIPPED, tuple({"max_taps": taps, "target_nmse_db": FLOOR_DB} for taps in scope.taps)),
        tap_within(BEST, scope.budgets, MOST_VARIANT_BITS, effort="best"),
        *_sparse(scope, scope.taps, scope.widths),
        _tval3(scope, (3, 6)),
        csinet(scope, CsiNetUpa, scope.widths),
    ]
    yield from (Trial("fidelity", method) for method in methods)
    yield Trial("fidelity", csinet(scope, CsiNetLstmUpa, (4, 6)), GROUP)
    yield Trial(
        "fidelity", tap_within(TRACKED, scope.budgets, MOST_VARIANT_BITS, track=True), TRACKED_REPORTS, tracked=True
    )


def noise(scope: Scope) -> Iterator[Trial]:
    """No method is limited in bits here. The rivals' best size at each SNR is picked afterwards, for them."""
    tap, taps = Tap(SHIPPED, ({"target_nmse_db": FLOOR_DB},)), tuple(sorted({*scope.taps[1::2], PAPER_TAPS}))
    as_written, exact = paper(taps, (EXACT_WIDTH,)), (EXACT_WIDTH,)
    rivals: list[Method | Learned] = [Omp(taps, exact), csinet(scope, CsiNetUpa, exact)]
    for snr_db in scope.snrs_db:
        yield from (Trial("noise", method, 1, snr_db) for method in rivals)
        for snapshots in scope.windows if snr_db == 0 else (1, NOISY_WINDOW):
            yield from (Trial("noise", method, snapshots, snr_db) for method in (tap, as_written))


def ranks(link: Link) -> tuple[int, ...]:
    return RANKS[: min(link.rx, link.ports)]


def precoding(scope: Scope, link: Link) -> Iterator[Trial]:
    finer = sorted({*scope.budgets, *(3 * bits // 2 for bits in scope.budgets)})
    for rank in ranks(link):
        tap = tap_within(SHIPPED, finer if rank == 1 else scope.budgets, MOST_PRECODER_BITS, layers=rank)
        methods: list[Method] = [PerfectCsi(), tap, *codebooks(scope, rank)]
        yield from (Trial("precoding", method, rank=rank) for method in methods)
        methods = [
            PerfectCsi(),
            Tap(SHIPPED, ({"max_bits": min(rank, 2) * SMALL_REPORT_BITS, "layers": rank},)),
            Swept(TYPE1, Type1, ({"layers": rank},)),
            Swept(ETYPE2, EnhancedType2, ({"layers": rank, "combination": 6, "r": 2},)),
            paper((PAPER_TAPS,), (6,)),
        ]
        yield from (Trial("link snr", method, rank=rank, link_snrs_db=scope.snrs_db) for method in methods)

    one_layer = partial(Trial, "precoding", rank=1)
    yield one_layer(tap_within(BEST, scope.budgets, MOST_VARIANT_BITS, layers=1, effort="best"))
    yield one_layer(
        tap_within(TRACKED, scope.budgets, MOST_VARIANT_BITS, layers=1, track=True), TRACKED_REPORTS, tracked=True
    )
    rivals = _sparse(scope, scope.taps[:-1], tuple(width for width in scope.widths if width in (3, 4, 6)))
    yield from map(one_layer, [*rivals, *map(Combined, rivals[:3]), _tval3(scope, (4,))])
    yield one_layer(csinet(scope, CsiNetUpa, (4, 6)))
    yield one_layer(csinet(scope, CsiNetLstmUpa, (4, 6)), GROUP)


def ablation(scope: Scope) -> Iterator[Trial]:
    target = {"target_nmse_db": TARGET_DB}
    for name, options in VARIANTS.items():
        limits = (target, {"max_taps": PAPER_TAPS, "target_nmse_db": FLOOR_DB})
        yield Trial("ablation", Tap(name, tuple(limit | options for limit in limits)))
    yield Trial("ablation", Tap(TRACKED, (target | {"track": True},)), TRACKED_REPORTS, tracked=True)


def plugged_in(method: Swept, scope: Scope, link: Link) -> Iterator[Trial]:
    """A user's codec meets every experiment that it suits: one with `layers` only precoding, at that rank."""
    try:
        kinds = [(options, ends.layers, ends.track) for options, ends in method.ends(link)]
    except CannotRun:
        kinds = [(options, None, False) for options in method.settings]
    for layers, track in dict.fromkeys(kind[1:] for kind in kinds):
        alike = replace(method, settings=tuple(kind[0] for kind in kinds if kind[1:] == (layers, track)))
        trial = partial(Trial, method=alike, snapshots=TRACKED_REPORTS if track else 1, tracked=track)
        yield from (trial("precoding", rank=rank) for rank in ranks(link) if layers in (None, rank))
        if not layers:
            yield trial("fidelity")
            yield from (trial("noise", snr_db=snr_db) for snr_db in scope.snrs_db)
