"""From a payload's bytes to its taps."""

import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tap_core.errors import TapError
from tap_core.format import remainder_1
from tap_core.format.coder import Coder, CoderState
from tap_core.format.config import Config
from tap_core.format.distortion import Seams
from tap_core.format.extension import (
    ALONE,
    BESIDE_RAYS,
    RAY_UPDATE,
    TAP_UPDATE,
    Extension,
    Setting,
    code_extension,
    marked_as_tap_update,
    open_tap_update,
)
from tap_core.format.gains import Habits
from tap_core.format.jumps import Jumps
from tap_core.format.moving import foresee, part_rays
from tap_core.format.payload import end, read_scene, taps_of
from tap_core.format.priors import config_of, extension_priors
from tap_core.format.remainder import Anchor
from tap_core.format.scene import CIRCLE, NO_SINR, PLAIN, UPDATE, Scene, freeze, thaw
from tap_core.format.sinr import sinr_from_code
from tap_core.format.syntax import OPENINGS, openings
from tap_core.format.taps import Taps
from tap_core.format.tracked import UNTRACKED, Held, Tracked
from tap_core.format.versions import EXTENSIONS, FORMAT
from tap_core.link import Link
from tap_core.simd.records import Box, Items, blank, items_of, offset_of


class Symbols(NamedTuple):
    """What `writer.write` needs to write a payload again."""

    scene: bytes
    """Frozen; empty in an update of taps."""
    setting: Setting
    extension: Extension
    counter: int = 0
    holds_rays: bool = False
    """These two open an update of taps."""


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.state, self.habits, self.scene = blank(CoderState), Box(Habits), Box(Scene)
        self.states = items_of(self.state)


_scratch = _Scratch()
_HORIZON, _SINR = offset_of(Scene, "horizon"), offset_of(Scene, "sinr")


def read(link: Link, payload: bytes, last: Tracked = UNTRACKED, report_format: int = FORMAT) -> tuple[Taps, Tracked]:
    """The taps, and what tracking must remember for the next update. An update needs what the `last` report left."""
    kind, configs, scene = OPENINGS[payload[0]].kind, _configs_of(link, report_format), _scratch.scene
    seams = last.seams if kind == UPDATE else ()
    if kind == UPDATE and _updates_taps(payload, last, report_format):
        return _read_tap_update(link, payload, last)
    coder, layers, extended = _parse_scene(link, configs, report_format, payload, last.scene, apply=True)
    held = None
    if extended and report_format < EXTENSIONS:
        rays, (delays, extra) = _scene_taps(link, configs), remainder_1.read(coder, configs[0], scene.record.branches)
        both = Held(np.append(rays.delays, delays), np.concatenate([rays.amplitudes, extra]), rays.anchor)
        return both.taps(link, layers), UNTRACKED if kind == PLAIN else Tracked(freeze(scene))
    if extended:
        new_seams, skews, jumps, remainder = _parse_extension(coder, link, _setting_of(link, scene.record))
        seams = seams if new_seams is None else new_seams
        if jumps:
            # They come last but act first. Nothing that is parsed depends on them.
            _parse_scene(link, configs, report_format, payload, jumped_scene(link, last.scene, jumps), apply=True)
        scene.record.extended = 0  # or the encoder's next update of these rays would say so too
        if remainder:
            held = _scene_taps(link, configs)._replace(skews=skews).with_remainder(link, remainder, update=False)
    tracked = UNTRACKED
    if kind != PLAIN:
        kept = None if layers else held
        tracked = Tracked(b"" if kept and not scene.record.ray_count else freeze(scene), kept, seams)
    if held:
        return _with_horizon_and_sinr(held.taps(link, layers, seams)), tracked
    return _ray_taps(link, configs, layers, seams), tracked


@lru_cache(maxsize=64)
def _configs_of(link: Link, report_format: int = FORMAT) -> Items[Config]:
    return items_of(config_of(link, report_format))


def _ray_taps(link: Link, configs: Items[Config], layers: int, seams: Seams) -> Taps:
    """Of this thread's scene, which it spoils."""
    scene = _scratch.scene
    dopplers = part_rays(scene.record) if scene.whole_at(_HORIZON) else None
    periods, amplitudes = taps_of(configs, scene.items)
    taps = Taps(link, periods * link.period_s, amplitudes, layers, link.centre, seams, dopplers=dopplers)
    return _with_horizon_and_sinr(taps)


def _with_horizon_and_sinr(taps: Taps) -> Taps:
    horizon, sinr = _scratch.scene.whole_at(_HORIZON), _scratch.scene.whole_at(_SINR)
    return (
        taps._replace(horizon=horizon, sinr_db=sinr_from_code(sinr, taps.layers))
        if horizon or sinr != NO_SINR
        else taps
    )


def _read_tap_update(link: Link, payload: bytes, last: Tracked) -> tuple[Taps, Tracked]:
    held = held_taps(link, last)
    seams, _, jumps, remainder = _parse_tap_update(link, payload, last, held).extension
    held = held.jumped(link, jumps) if jumps else held
    held = held.with_remainder(link, remainder, update=True) if remainder else held
    seams = last.seams if seams is None else seams
    return held.taps(link, 0, seams), Tracked(b"", held, seams)


def foreseen(link: Link, scene: bytes) -> Taps:
    """The rays that tracking holds, as an update that changes nothing would leave them."""
    thaw(scene, _scratch.scene)
    foresee(_scratch.scene.record)
    return _ray_taps(link, _configs_of(link), int(_scratch.scene.record.layers), ())


def held_taps(link: Link, last: Tracked) -> Held:
    """What an update of taps starts from."""
    if last.held:
        return last.held
    thaw(last.scene, _scratch.scene)
    if _scratch.scene.record.layers:
        raise TapError("the report updates taps that a precoder report does not leave: it is altered")
    return _scene_taps(link, _configs_of(link))


def jumped_scene(link: Link, scene: bytes, jumps: Jumps) -> bytes:
    """With each stream's gains multiplied by its jump."""
    thaw(scene, _scratch.scene)
    record = _scratch.scene.record
    gains = jumps.gains(record.branches // link.pols, link.ports)[:, 0].repeat(link.pols)
    np.asarray(record.rays)["gain"][: record.ray_count, : record.branches] *= gains
    return freeze(_scratch.scene)


def symbols(link: Link, payload: bytes, last: Tracked = UNTRACKED) -> Symbols:
    if OPENINGS[payload[0]].kind == UPDATE and _updates_taps(payload, last, FORMAT):
        return _parse_tap_update(link, payload, last, held_taps(link, last))
    coder, _, extended = _parse_scene(link, _configs_of(link), FORMAT, payload, last.scene, apply=False)
    setting = _setting_of(link, _scratch.scene.record)
    extension = _parse_extension(coder, link, setting) if extended else Extension()
    return Symbols(freeze(_scratch.scene), setting, extension)


def tap_update(link: Link, last: Tracked, held: Held, counter: int, extension: Extension) -> Symbols:
    setting = Setting(TAP_UPDATE, link.rx, held.jumps, held.anchor)
    return Symbols(b"", setting, extension, counter, bool(last.scene))


def _updates_taps(payload: bytes, last: Tracked, report_format: int) -> bool:
    if report_format >= EXTENSIONS:
        return not last.scene or marked_as_tap_update(payload)
    if not last.scene:
        raise TapError("the report has an older format than the one that it updates: start tracking afresh")
    return False


def _reading(payload: bytes) -> Coder:
    return Coder(_scratch.state, np.frombuffer(bytearray(payload), np.uint8))


def _parse_scene(
    link: Link, configs: Items[Config], report_format: int, payload: bytes, last: bytes, apply: bool
) -> tuple[Coder, int, bool]:
    """Into this thread's scene. Gives the coder, the layers, and whether more follows."""
    scene, coder, (kind, layers, _, _) = _scratch.scene, _reading(payload), openings(report_format)[payload[0]]
    if layers > min(link.rx, link.ports):
        raise TapError(
            f"the report has {layers} layers, more than {link} can carry: it is altered, or from another link"
        )
    if kind == UPDATE:
        thaw(last, scene)
    return coder, *read_scene(
        _scratch.states, coder.data, configs, _scratch.habits.items, scene.items, kind, layers, apply
    )


def _parse_tap_update(link: Link, payload: bytes, last: Tracked, held: Held) -> Symbols:
    coder = _reading(payload)
    found = tap_update(link, last, held, open_tap_update(coder, False, 0, bool(last.scene)), Extension())
    return found._replace(extension=_parse_extension(coder, link, found.setting))


def _parse_extension(coder: Coder, link: Link, setting: Setting) -> Extension:
    extension = code_extension(coder, link, setting, extension_priors(), Extension())[0]
    end(coder)
    return extension


def _setting_of(link: Link, scene: Scene) -> Setting:
    place = RAY_UPDATE if scene.kind == UPDATE else BESIDE_RAYS if scene.ray_count else ALONE
    return Setting(place, int(scene.branches) // link.pols)


def _scene_taps(link: Link, configs: Items[Config]) -> Held:
    periods, amplitudes = taps_of(configs, _scratch.scene.items)
    delays = (periods * CIRCLE).astype(np.int64) % CIRCLE
    return Held(delays, amplitudes.astype(complex), Anchor(int(delays[0]) if len(delays) else 0))
