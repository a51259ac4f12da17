"""A slow decoder written from docs/format.md alone, under its names. It shares only the priors with tap_core."""

import hashlib
import json
import math
import runpy
import zlib
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np

PRIORS = {n: json.loads((files("tap_core.format.priors") / f"{n}.json").read_text()) for n in (1, 2)}
SECOND_PAGE = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("reference_extension.py"))))
THIRD_PAGE = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("reference_panels.py"))))
SavedLink = runpy.run_path(str(Path(__file__).with_name("reference_link.py")))["SavedLink"]
CIRCLE = 1 << 32
TURN = 1400
FIRST_BYTES = {
    1: (0, 80, 160, 172, 174, 176, 184, 188, 189, 190, 191, 191, 255),
    2: (0, 80, 160, 172, 174, 176, 182, 185, 186, 187, 188, 191, 255),
}
S = (22, 36, 60, 98, 162, 267, 439, 720, 1179, 1921, 3108, 4971, 7812, 11955, 17625, 24743, 32768)
S += (40793, 47911, 53581, 57724, 60565, 62428, 63615, 64357, 64816, 65097, 65269, 65374, 65438, 65476, 65500)
S += (65514, 65523)
P = (267, 292, 318, 347, 378, 412, 450, 490)
G = (16, 10, 8, 6)
KNOTS = (0, 1, 2, 4, 8, 16, 32)


class Refused(Exception):
    """The report is invalid."""


def refuse_if(fault, reason):
    if fault:
        raise Refused(reason)


def int64(x):
    """Python's integers never overflow, so the large products are checked here."""
    assert abs(x) < 1 << 63
    return x


def clamp(x, least, most):
    return max(least, min(x, most))


def floor_of(c):
    return c if c < 4 else (2 + c % 2) << (c // 2 - 1)


def class_of(n):
    return n if n < 4 else 2 * n.bit_length() - 4 + (n >> (n.bit_length() - 2))


def weight_of(magnitudes):
    return int64(sum(m * m for m in magnitudes))


def level_of(w):
    if w == 0:
        return 0
    e = w.bit_length() - 1
    m = w << (8 - e) if e < 8 else w >> (e - 8)
    return 4 * e + (m >= 305) + (m >= 363) + (m >= 431)


def extent_of(n):
    return math.isqrt(int64(440**2 * (n * n - 1)))


def points(extent, level):
    level = clamp(level, 0, 176)
    return clamp(int64((extent * P[level % 8]) << (level // 8)) >> 16, 1, 1 << 24)


def moved(count, extent, level):
    return int64(count * (CIRCLE // points(extent, level)))


def phases(m):
    return 2 * ((25 * m + 4) >> 3)


def cis(turns):
    return np.exp(2j * np.pi * turns)


def polar(m, p):
    return m * cis(p / phases(m)) if m else 0j


def apart(a, b):
    return abs((a - b + CIRCLE // 2) % CIRCLE - CIRCLE // 2)


def habit(x):
    return min(x >> 5, 7)


def at(name, row, origin=0):
    """The context NAME[row]@origin."""
    return name, int(row), origin


def around(name, row, c):
    """The context NAME[row]~c."""
    return at(name, row, c - 8)


def near(name, x):
    return around(name, min(class_of(x >> 5), 14) // 2, class_of((x + 128) >> 8))


class Symbols:
    """The range decoder and its learned bits."""

    def __init__(self, payload, first, last):
        self.length, self.bytes = len(payload), payload + bytes(4)
        self.position, self.range, self.low = 0, CIRCLE, int.from_bytes(self.bytes[:4], "big")
        self.narrow(first << 24, (last + 1 - first) << 24)

    def start(self, priors, rate=100):
        self.priors, self.rate, self.weights = priors, rate, {}

    def finish(self):
        refuse_if(self.position + 1 != self.length or self.low >= 1 << 24, "bytes are left over")

    def narrow(self, offset, width):
        self.low -= offset
        self.range = width
        while self.range < 1 << 24:
            refuse_if(self.position + 1 >= self.length, "the payload is cut")
            self.low = self.low * 256 + self.bytes[self.position + 4]
            self.range *= 256
            self.position += 1

    def weighted(self, chance):
        split = (self.range >> 16) * chance
        if self.low < split:
            self.narrow(0, split)
            return 1
        self.narrow(split, self.range - split)
        return 0

    def uniform(self, count):
        base = 0
        while count > 1:
            shift = max((count - 1).bit_length() - 12, 0)
            buckets = ((count - 1) >> shift) + 1
            width = self.range // buckets
            bucket = self.low // width
            refuse_if(bucket >= buckets, "no such bucket")
            self.narrow(bucket * width, width)
            base += bucket << shift
            count = min(1 << shift, count - (bucket << shift))
        return base

    def decide(self, i, *contexts):
        picked = [(name, row, clamp(i - origin, 0, 15)) for name, row, origin in contexts]
        logit = sum(self.weights.setdefault((n, r, c), 256 * self.priors[n][r][c]) for n, r, c in picked)
        knot, rest = divmod(clamp(logit, -(1 << 19), 1 << 19) + (1 << 19), 32768)
        chance = S[knot] + (((S[knot + 1] - S[knot]) * rest) >> 15)
        bit = self.weighted(chance)
        if abs(logit) < 1 << 19 or bit != (logit > 0):
            lesson = ((65536 * bit - chance) * self.rate + 2048) >> 12
            for weight in picked:
                self.weights[weight] = (self.weights[weight] + lesson + (1 << 31)) % (1 << 32) - (1 << 31)
        return bit

    def number(self, *contexts):
        c = 0
        while c < 47 and self.decide(c, *contexts):
            c += 1
        return floor_of(c) + self.uniform(floor_of(c + 1) - floor_of(c))

    def signed(self, *contexts):
        n = self.number(*contexts)
        return -n if n > 0 and self.weighted(32768) else n

    def magnitude(self, *contexts):
        n = self.number(*contexts)
        refuse_if(n >= 1 << 20, "a magnitude is too great")
        return n

    def positive(self, n):
        e = self.uniform(128)
        if e == 127:
            e += self.uniform(96)
        return 2 ** (e - 104 + self.uniform(n) / n)


@dataclass(eq=False)
class Tap:
    delay: int = 0
    level: int = 0
    nudge: int = 0


@dataclass(eq=False)
class Ray:
    tap: Tap
    m: list
    p: list
    level: int
    gain: np.ndarray = 0j
    u: int = 0
    v: int = 0
    spin: int = 0
    age: int = 0
    turn: int = 0
    nudge_u: int = 0
    nudge_v: int = 0
    doppler: int = 0
    nudge_doppler: int = 0
    last_turn: int = 0
    last_change: int = 0
    kept: bool = True
    group: object = None
    tied: bool = False
    twists: dict = field(default_factory=dict)
    twist_nudges: dict = field(default_factory=dict)


@dataclass
class Scene:
    layers: int
    streams: int = 0
    counter: int = 0
    scale: float = 1.0
    step: int = 0
    age: int = 0
    last_shift: int = 0
    last_turn: int = 0
    horizon: int = 0
    elapsed: int = 0
    sinr_db: list | None = None
    taps: list = field(default_factory=list)
    rays: list = field(default_factory=list)
    rotations: list = field(default_factory=list)
    gone: bool = False
    """Whether only the held taps are left."""
    moves: bool = False
    """Whether the report is of rays alone."""
    held: object = None
    seams: list = field(default_factory=list)
    layout: object = None


class Habits:
    def __init__(self, branches):
        self.share, self.aligned, self.surprise = [64] * branches, [128] * branches, 20
        self.offset, self.offset_size = [0] * branches, [0] * branches
        self.last_lead = self.tap_lead = self.mean_lead = self.seen = 0


class ReferenceDecoder:
    def __init__(self, saved_link, report_format, symbols_of=Symbols):
        self.format, self.link = report_format, (link := SavedLink(saved_link))
        self.indices, self.symbols_of = link.indices, symbols_of
        self.rx, self.pols, self.rows, self.cols = link.rx, link.pols, link.rows, link.cols
        self.stride = math.gcd(*(i - self.indices[0] for i in self.indices))
        self.span = (self.indices[-1] - self.indices[0]) // self.stride + 1
        self.DELAY, self.U, self.V = extent_of(self.span), extent_of(link.cols), extent_of(link.rows)
        self.panels, self.ports = link.panels, link.ports
        narrow = report_format > 1 and math.floor(link.spacing_hz) * self.stride * self.span < 30_000_000
        self.precoder_set = "narrow precoder" if narrow else "precoder"
        self.tracked = self.last_tracked = None
        self.digest, self.counters, self.pieces = 0, [0], []

    def decode(self, payload, subcarriers=None, later=0):
        """[rx or layer, port, subcarrier]"""
        self.read(self.link.unsealed(payload))
        if self.link.calibration:
            self.check_loudness(1e29, self.scene.moves and self.scene.horizon)
        return self.rebuild(self.indices if subcarriers is None else subcarriers, later)

    def read(self, payload):
        refuse_if(not payload, "the payload is empty")
        assert payload[0] != 255, "the paper's payload has a page of its own"
        edges = FIRST_BYTES[self.format]
        column = sum(payload[0] >= first for first in edges) - 1
        plain, self.update = column < 5, column == 11
        pieces, self.pieces = self.pieces, self.pieces if plain else []
        if column == 10:
            return self.read_piece(payload, pieces)
        if self.update:
            payload = self.scrambled(payload)
        self.scene = scene = self.tracked if self.update else Scene(layers=column % 5)
        if not plain:
            self.tracked = None
            refuse_if(not self.update and payload == self.last_tracked, "the report is repeated")
        refuse_if(scene is None, "there is no scene to change")
        refuse_if(scene.layers > min(self.rx, self.ports), "too many layers")
        self.symbols = symbols = self.symbols_of(payload, edges[column], edges[column + 1] - 1)
        symbols.start(PRIORS[self.format][self.precoder_set if scene.layers else "channel"])

        if not plain:
            counter = symbols.uniform(16)
            refuse_if(self.update and counter != self.next_counter(), "the counter does not follow")
        if self.update and self.format > 1 and (scene.gone or symbols.weighted(1024)):
            self.read_tap_update()
        else:
            self.read_scene()
        if not plain:
            self.tracked, self.last_tracked, payload = scene, payload, getattr(symbols, "payload", payload)
            self.digest = zlib.crc32(payload, self.digest if self.update else 0)
            self.counters = [*(self.counters[-3:] if self.update else []), counter]

    def next_counter(self):
        free = [counter for counter in range(16) if counter not in self.counters]
        return (self.counters[-1] + 1) % 16 if self.format == 1 else free[self.digest % len(free)]

    def scrambled(self, payload):
        key = hashlib.shake_128(self.digest.to_bytes(8, "little")).digest(len(payload) - 1)
        return (
            payload
            if self.format == 1
            else bytes([payload[0], *(a ^ b for a, b in zip(payload[1:], key, strict=True))])
        )

    def read_piece(self, payload, pieces):
        self.tracked = None
        refuse_if(payload[0] > 188 and not 0 < len(pieces) < 16, "a piece is out of place")
        pieces = [*(pieces if payload[0] > 188 else []), payload[1:]]
        if payload[0] == 190:
            key, last, self.last_tracked = b"".join(pieces), self.last_tracked, None
            try:
                refuse_if(not key or not 176 <= key[0] < 188, "the pieces make no key")
                self.read(key)
            except Refused:
                self.last_tracked = last
                raise
        self.pieces, self.last_tracked = pieces if payload[0] < 190 else [], None
        self.scene = Scene(layers=0)
        self.scene.streams, self.scene.held = self.rx, SECOND_PAGE.Held([])

    def read_scene(self):
        scene, symbols, old_rays = self.scene, self.symbols, list(self.scene.rays)
        if self.format > 1:
            self.read_sinr_and_horizon()
        if self.update:
            self.read_changes()
        elif scene.layers == 0 or (scene.layers < self.rx and symbols.decide(3, at("FLAGS", 0))):
            scene.streams = self.rx
        else:
            scene.streams = scene.layers
        self.read_taps()
        if not self.update and scene.rays:
            self.read_rotations()
            if not scene.layers:
                weight = weight_of(m for ray in scene.rays for m in ray.m)
                scene.scale = symbols.positive(points(600, level_of(weight)))
        more, remainder, scene.held = symbols.decide(1 + bool(scene.rays), at("FLAGS", 0)), [], SECOND_PAGE.Held([])
        if more and self.format == 1:
            remainder = self.read_first_remainder()
        elif more:
            extension = self.read_extension(2 if self.update else int(bool(scene.rays)))
            remainder, scene.held.last_octave = extension.taps, extension.octave
            scene.held.skews = extension.skews if remainder else None
            for ray in old_rays if extension.gain is not None else []:
                ray.gain = ray.gain * extension.gain[:, 0].repeat(self.branches // scene.streams)
        symbols.finish()
        self.apply()
        scene.held.taps = [
            *self.ray_taps(),
            *((delay, X.reshape(scene.streams, -1)) for delay, X in remainder),
        ]
        scene.held.anchor = remainder[0][0] if remainder else scene.taps[0].delay if scene.taps else 0
        scene.moves = not remainder
        scene.gone = bool(remainder) and not scene.rays and not scene.layers
        if remainder:
            self.check_loudness()

    def read_sinr_and_horizon(self):
        scene, symbols = self.scene, self.symbols
        if scene.sinr_db if self.update else scene.layers and symbols.decide(0, at("HAS_SINR", 0)):
            code = symbols.uniform(32 * 8 ** (scene.layers - 1))
            drops = [(code >> (2 + 3 * layer)) % 8 for layer in range(1, scene.layers)]
            scene.sinr_db = [1.5 * (code % 32 - sum(drops[:layer])) - 11 for layer in range(scene.layers)]
        if not self.update:
            scene.horizon = symbols.number(at("HORIZON", 0))
            refuse_if(scene.horizon > 15, "the horizon is too long")

    def read_extension(self, place):
        extension = SECOND_PAGE.Extension(
            SimpleNamespace(**globals()), self, place, self.scene.streams, self.scene.held
        )
        self.scene.seams = self.scene.seams if extension.seams is None else extension.seams
        return extension

    def read_tap_update(self):
        refuse_if(self.scene.layers, "a precoder report leaves no taps")
        held, extension = self.scene.held, self.read_extension(3)
        self.symbols.finish()
        held.origin = (
            held.origin + extension.shift * CIRCLE // (self.span * floor_of(max(extension.precision, 1)))
        ) % CIRCLE
        held.taps = [*((delay, X * extension.gain) for delay, X in held.taps), *extension.taps]
        held.last_precision, held.last_shift, held.last_modes = extension.precision, extension.shift, extension.modes
        held.last_octave = extension.octave if extension.taps else held.last_octave
        self.scene.gone, self.scene.moves, self.scene.horizon = True, False, 0
        self.check_loudness()

    def check_loudness(self, limit=1e37, ray_by_ray=False):
        merged = {}
        for index, (delay, X) in enumerate(self.scene.held.taps):
            tap = index if ray_by_ray else delay
            merged[tap] = merged.get(tap, 0) + X
        refuse_if(np.max(sum(map(abs, merged.values()))) >= limit, "the taps are too great")

    @property
    def branches(self):
        return self.scene.streams * self.pols

    def role(self, branch):
        return 0 if branch < self.pols else 1 + branch % self.pols

    def read_taps(self):
        scene, symbols = self.scene, self.symbols
        old_taps, new = len(scene.taps), symbols.number(at("TAP_COUNT", self.update))
        refuse_if(old_taps + new > 512, "too many taps")
        if self.panels > 1 and new and not old_taps:
            scene.layout = THIRD_PAGE.Layout(SimpleNamespace(**globals()), self)
        scene.taps += [Tap() for _ in range(new)]
        anchored = scene.layers > 0 and not self.update
        after, octave, sharing, self.habits = 0, 13, 64, Habits(self.branches)
        for i, tap in enumerate(scene.taps, -old_taps):
            old, first_ray = i < 0, len(scene.rays)
            n, level, origin = (0, tap.level - scene.step, -8) if old else (0, 0, 0)
            while True:
                if old or n > 0:
                    more = symbols.decide(
                        min(n, 7),
                        at("MORE_BY_COUNT", old),
                        at("MORE_BY_LEVEL", min(max(level, 0) // 4, 7), origin),
                        at("MORE_BY_HABIT", habit(sharing), origin),
                    )
                    sharing += (256 * more - sharing) >> 3
                    if not more:
                        break
                refuse_if(len(scene.rays) == 512, "too many rays")
                m = self.read_magnitudes(n, new)
                level = level_of(weight_of(m))
                scene.rays.append(Ray(tap, m, [0] * self.branches, level + scene.step))
                n += 1
            if not old:
                level = level_of(weight_of(m for ray in scene.rays[first_ray:] for m in ray.m))
                if i > 0 or not anchored:
                    after, octave = self.read_delay(points(self.DELAY, level), after, octave, level, i, new)
                if i == 0:
                    octave = 12
                tap.delay, tap.level = after, level + scene.step
            for index, ray in enumerate(scene.rays[first_ray:], first_ray):
                earlier = scene.rays[max(index - 48, 0) : index]
                if scene.layout:
                    scene.layout.read_ray(self.symbols, ray, earlier, ray.level - scene.step)
                of_its_group = [e for e in earlier if e.group is ray.group]
                ray.u = self.read_angle(ray, of_its_group, "u")
                ray.v = self.read_angle(ray, of_its_group, "v")
                ray.doppler = self.read_doppler(ray, earlier[-16:]) if scene.horizon else 0
                self.read_phases(ray, anchored and index == 0)

    def read_delay(self, n, after, last, level, i, count):
        symbols = self.symbols
        base = int64(after * n + CIRCLE - 1) >> 32
        sign = -1 if last == 13 and symbols.decide(0, at("FLAGS", 0)) else 1
        contexts = (
            at("GAP_BY_GAP", last),
            at("GAP_BY_LEVEL", min(max(level, 0) // 6, 7)),
            at("GAP_BY_PLACE", 2 * min(class_of(count) * 2 // 3, 7) + (4 * i >= 3 * count)),
        )
        lo = octave = 0
        while True:
            hi = min(-(-int64(n << octave) // (4 * self.span)), n)
            if hi == n or (hi > lo and not symbols.decide(octave, *contexts)):
                break
            lo, octave = hi, octave + 1
        gap = lo + symbols.uniform(hi - lo)
        return int64((base + sign * gap) % n * CIRCLE) // n, min(octave, 12)

    def read_magnitudes(self, n, new):
        habits, symbols = self.habits, self.symbols
        case = 0 if habits.seen == 0 else 1 if n == 0 else 2
        last = habits.tap_lead if n == 0 else habits.last_lead
        crowd = 5 if self.update else min(class_of(new) // 2, 4)
        m = [
            symbols.magnitude(
                around("LEAD_BY_LAST", 8 * case + min(last, 7), last),
                around("LEAD_BY_MEAN", 2 * case + (habits.seen > 3), (habits.mean_lead + 8) >> 4),
                at("LEAD_BY_PLACE", 12 * case + 2 * crowd + (self.branches > 1)),
            )
        ]
        habits.last_lead = class_of(m[0])
        if n == 0:
            habits.tap_lead = habits.last_lead
        habits.seen += 1
        habits.mean_lead += (16 * habits.last_lead - habits.mean_lead) // min(habits.seen, 6)

        for branch in range(1, self.branches):
            role, shares = self.role(branch), sum(habits.share[:branch])
            t = 4 * role + min(habits.surprise // 7, 3)
            a = class_of(int64(2 * sum(m) * habits.share[branch] + shares) // (2 * shares))
            b = class_of((2 * m[1] + 1) * m[branch - 1] // (2 * m[0] + 1) if role == 2 else m[0])
            by_size = at("BRANCH_BY_SIZE", 8 * role + min(class_of(sum(m)), 7))
            m.append(symbols.magnitude(around("BRANCH_BY_SHARE", t, a), around("BRANCH_BY_PATTERN", t, b), by_size))
            habits.surprise += (16 * min(abs(class_of(m[branch]) - (b if role == 2 else a)), 4) - habits.surprise) >> 3
        if self.branches > 1:
            habits.share = [share + 256 * x // (sum(m) + 2) for share, x in zip(habits.share, m, strict=True)]
        return m

    def density(self, ray, earlier, axis, bins):
        density, every_bin = np.full(bins, 256), np.arange(bins)
        for e in earlier:
            kind = 0 if e.tap is ray.tap else 1 if apart(e.tap.delay, ray.tap.delay) < 2 * CIRCLE // self.span else 2
            if axis == "v":
                kind += 3 if apart(e.u, ray.u) < CIRCLE // (2 * self.cols) else 6
            centre = ((getattr(e, axis) + CIRCLE // 2) % CIRCLE * bins) >> 32
            d = np.minimum((every_bin - centre) % bins, (centre - every_bin) % bins).clip(max=32)
            # The knots lie powers of two apart, so floating point is exact here.
            density += np.interp(d, KNOTS, self.symbols.priors["KERNELS"][kind]).astype(int)
        return density.tolist()

    def angle_extents(self, ray):
        return (ray.group.U, ray.group.V) if ray.tied else (self.U, self.V)

    def read_angle(self, ray, earlier, axis):
        U, V = self.angle_extents(ray)
        extent, elements = (U, self.cols) if axis == "u" else (V, self.rows)
        n, bins = points(extent, ray.level - self.scene.step), min(8 * elements, 512)
        return self.read_cell(n, bins, self.density(ray, earlier, axis, bins))

    def read_doppler(self, ray, earlier):
        def peak(height, centre):
            return height // (12 + np.minimum((np.arange(64) - centre) % 64, (centre - np.arange(64)) % 64) ** 2)

        density = 256 + peak(40000, 32)
        for e in earlier:
            density += peak(60000 if e.tap is ray.tap else 30000, ((e.doppler + CIRCLE // 2) % CIRCLE * 64) >> 32)
        n = points(extent_of(self.scene.horizon + 1), ray.level - self.scene.step) | 1
        return self.read_cell(n, 64, density.tolist())

    def read_cell(self, n, bins, density):
        lo, hi, below, above = 0, n, 0, 256 * sum(density)
        while hi - lo > 1 and (hi - lo) * bins > n:
            mid = (lo + hi) >> 1
            whole, part = divmod(256 * mid * bins // n, 256)
            w = 256 * sum(density[:whole]) + part * density[whole]
            if self.symbols.weighted(clamp(int64((w - below) * 65536) // (above - below), 16, 65520)):
                hi, above = mid, w
            else:
                lo, below = mid, w
        return int64((2 * (lo + self.symbols.uniform(hi - lo)) + 1) * (CIRCLE // 2)) // n - CIRCLE // 2

    def read_phases(self, ray, anchor):
        for branch, m in enumerate(ray.m):
            if m == 0:
                continue
            if anchor:
                anchor = False
            elif branch == 0 or ray.m[0] == 0:
                ray.p[branch] = self.symbols.uniform(phases(m))
            else:
                self.read_relative_phase(ray.m, ray.p, branch)

    def read_relative_phase(self, m, p, branch):
        def A(s):
            return p[s] * 65536 // phases(m[s])

        habits, symbols, role = self.habits, self.symbols, self.role(branch)
        n, lesser = phases(m[branch]), min(m[branch], m[0])
        is_product = role == 2 and m[1] > 0 and m[branch - 1] > 0
        reference = A(1) + A(branch - 1) - A(0) if is_product else A(0)
        expected = ((reference + (0 if is_product else habits.offset[branch])) % 65536 * n + 32768) >> 16
        contexts = (
            at("PHASE_BY_HABIT", 8 * (2 if is_product else min(role, 1)) + habit(habits.aligned[branch])),
            at("PHASE_BY_SIZE", min(class_of(m[branch]), 7)),
            at("PHASE_BY_BRANCH", branch),
        )
        opposite = symbols.decide(0, *contexts)
        lo, hi, halvings = 0, n // 2, 0
        while hi > 1 and halvings < 4 and lo == 0:
            if symbols.decide(1 + halvings + 4 * (lesser > 3), *contexts):
                hi, halvings = hi // 2, halvings + 1
            else:
                lo = hi // 2
        r = lo + symbols.uniform(hi - lo)
        side = r // 2 if r % 2 == 0 else -(r + 1) // 2
        p[branch] = (expected + side + n // 2 * opposite) % n
        habits.aligned[branch] += (256 * (halvings >= 2 or hi == 1) - habits.aligned[branch]) >> 2
        if not is_product and lesser > habits.offset_size[branch]:
            habits.offset[branch], habits.offset_size[branch] = A(branch) - reference, lesser

    def read_rotations(self):
        symbols, rotations, pairs = self.symbols, self.scene.rotations, self.scene.streams + self.pols - 2
        while pairs > 0 and len(rotations) < 8 and symbols.decide(len(rotations), at("ROTATE", min(pairs, 3) - 1)):
            rotations.append((symbols.uniform(pairs), symbols.uniform(12), symbols.uniform(16)))

    def unrotate(self, vector):
        x = np.reshape(vector, (self.scene.streams, self.pols))
        for pair, tilt, twist in reversed(self.scene.rotations):
            a, b = (x[:, 0], x[:, 1]) if self.pols == 2 and pair == 0 else (x[0], x[pair + 2 - self.pols])
            theta = np.pi / 2 * (tilt + 1) / 12
            s = np.sin(theta) * cis(twist / 16)
            a[:], b[:] = a * np.cos(theta) - s.conjugate() * b, b * np.cos(theta) + s * a
        return x.ravel()

    def read_changes(self):
        scene, symbols = self.scene, self.symbols

        def history(x):
            return 5 if scene.age == 1 else min((class_of(x) + 1) // 2, 4)

        def grade(x):
            return min(max(x.level - scene.step, 0) // 5, 7)

        change = symbols.signed(at("STEP_CHANGE", scene.age > 1))
        refuse_if(abs(scene.step + change) > 160, "the step is out of range")
        shift = symbols.signed(at("COMMON_SHIFT", history(scene.last_shift)))
        turn = symbols.signed(at("COMMON_TURN", history(scene.last_turn)))
        if scene.horizon and not symbols.decide(int(scene.age > 1), at("ELAPSED", 0)):
            scene.elapsed = symbols.number(at("ELAPSED", 1))
            refuse_if(scene.elapsed > 64, "too much time has passed")
        if scene.layout and scene.taps:
            scene.layout.read_turns(symbols, scene)
        common = max([0] + [tap.level - scene.step + 4 for tap in scene.taps])
        for tap in scene.taps:
            tap.delay = (tap.delay + moved(shift, self.DELAY, common)) % CIRCLE
        for ray in scene.rays:
            ray.gain = ray.gain * cis(
                (ray.spin + ray.doppler * scene.elapsed + moved(turn, TURN, common)) % CIRCLE / CIRCLE
            )
        scene.step, scene.last_shift, scene.last_turn = scene.step + change, abs(shift), abs(turn)

        turning, nudging, changing = 64, 32, 64
        for tap in scene.taps:
            tap.nudge = symbols.signed(at("NUDGE_BY_LEVEL", grade(tap)), at("NUDGE_BY_HABIT", habit(nudging)))
            nudging += (256 * (tap.nudge != 0) - nudging) >> 3
        for ray in scene.rays:
            s, a = grade(ray), min(ray.age - 1, 3)
            ray.kept = symbols.decide(0, at("KEEP_BY_LEVEL", s), at("KEEP_BY_AGE", a))
            if not ray.kept:
                continue
            ray.turn = symbols.signed(
                at("TURN_BY_LEVEL", 2 * s + (a > 0)),
                at("TURN_BY_PAST", 4 * a + ray.last_turn),
                at("TURN_BY_HABIT", habit(turning)),
            )
            contexts = at("NUDGE_BY_LEVEL", 8 + s), at("NUDGE_BY_HABIT", habit(nudging))
            ray.nudge_u = symbols.signed(*contexts) if self.cols > 1 else 0
            ray.nudge_v = symbols.signed(*contexts) if self.rows > 1 else 0
            if scene.horizon:
                ray.nudge_doppler = symbols.signed(at("NUDGE_OF_DOPPLER", s), contexts[1])
            ray.twist_nudges = {panel: symbols.signed(*contexts) for panel in ray.twists}
            changed = symbols.decide(
                min(abs(ray.turn), 3),
                at("CHANGE_BY_LEVEL", 2 * s + (self.branches > 1)),
                at("CHANGE_BY_PAST", 4 * a + ray.last_change),
                at("CHANGE_BY_HABIT", habit(changing)),
            )
            ray.m, ray.p = [0] * self.branches, [0] * self.branches
            if changed:
                self.read_gain_change(ray.m, ray.p, s)
            turning += (128 * min(abs(ray.turn), 2) - turning) >> 3
            nudging += (256 * (ray.nudge_u != 0 or ray.nudge_v != 0) - nudging) >> 3
            changing += (256 * changed - changing) >> 3

    def read_gain_change(self, m, p, s):
        for branch in range(self.branches):
            least = int(sum(m) == 0 and branch == self.branches - 1)
            mean = 0 if sum(m) == 0 else 1 + min(class_of(2 * sum(m) // branch), 7)
            m[branch] = least + self.symbols.magnitude(
                at("CHANGE_BRANCH", branch, -8 * least),
                at("CHANGE_SO_FAR", 2 * mean + least),
                at("CHANGE_SIZE", s, -8 * least),
            )
            p[branch] = self.symbols.uniform(phases(m[branch]))

    def apply(self):
        scene = self.scene
        for tap in scene.taps:
            tap.delay = (tap.delay + moved(tap.nudge, self.DELAY, tap.level - scene.step)) % CIRCLE
        scene.rays = [ray for ray in scene.rays if ray.kept]
        for ray in scene.rays:
            level, weight = ray.level - scene.step, weight_of(ray.m)
            U, V = self.angle_extents(ray)
            ray.u = (ray.u + moved(ray.nudge_u, U, level) + CIRCLE) % (2 * CIRCLE) - CIRCLE
            ray.v = (ray.v + moved(ray.nudge_v, V, level) + CIRCLE) % (2 * CIRCLE) - CIRCLE
            for panel, nudge in ray.twist_nudges.items():
                ray.twists[panel] = (ray.twists[panel] + moved(nudge, ray.group.TWIST, level)) % CIRCLE
            nudged = ray.doppler + moved(ray.nudge_doppler, extent_of(scene.horizon + 1), level)
            ray.doppler = (nudged + CIRCLE) % (2 * CIRCLE) - CIRCLE
            t = moved(ray.turn, TURN, level)
            ray.spin = (ray.spin + (int64(t * G[clamp(ray.age - 1, 0, 3)]) >> 4)) % CIRCLE
            coded = self.unrotate(list(map(polar, ray.m, ray.p)))
            ray.gain = ray.gain * cis(t % CIRCLE / CIRCLE) + 2 ** (scene.step / 8) * coded
            if weight:
                ray.level = max(ray.level, level_of(weight) + scene.step)
            ray.last_turn, ray.last_change, ray.age = min(abs(ray.turn), 3), min(weight, 3), min(ray.age + 1, 255)
            ray.tap.level = max(ray.tap.level, ray.level)
        in_use = {ray.tap for ray in scene.rays}
        scene.taps, scene.age = [tap for tap in scene.taps if tap in in_use], min(scene.age + 1, 255)
        total = sum((abs(ray.gain.real) + abs(ray.gain.imag)).sum() for ray in scene.rays)
        refuse_if(scene.scale * total > 1e37, "the gains are too great")

    def read_first_remainder(self):
        """Format 1's: each tap's delay and X[branch, row, col]."""
        symbols, shape = self.symbols, (self.branches, self.rows, self.cols)
        count = 1 + symbols.number(at("REMAINDER_HEAD", 0))
        fineness = symbols.uniform(16)
        n = self.span << fineness
        refuse_if(count > self.span or n > 1 << 24, "the remainder is too fine")
        unit, after, octave, mean, m, taps = symbols.positive(256), 0, 13, 0, {}, []
        for i in range(count):
            after, octave = self.read_delay(n, after, octave, 0, i, count)
            coarseness = symbols.number(at("REMAINDER_HEAD", 1 + (fineness > 0)))
            refuse_if(coarseness > 63, "a tap is too coarse")
            B = np.zeros(shape, complex)
            for branch, r, c in product(*map(range, shape)):
                left = 256 * m[i, branch, r, c - 1] if c > 0 else mean
                up = 256 * m[i, branch, r - 1, c] if r > 0 else left
                earlier = 256 * m[i, branch - 1, r, c] if branch > 0 else 256 * m[i - 1, 0, r, c] if i > 0 else mean
                m[i, branch, r, c] = x = symbols.magnitude(
                    near("BEAM_BY_NEIGHBOURS", (left + up) >> 1),
                    near("BEAM_BY_EARLIER", earlier),
                    near("BEAM_BY_MEAN", mean),
                )
                B[branch, r, c] = unit * 2 ** (coarseness / 4) * polar(x, symbols.uniform(phases(x)))
                mean += (256 * x - mean) >> 3
            taps.append((after, np.fft.ifft2(B, norm="forward")))
        return taps

    def ray_taps(self, after_the_middle=0):
        """Each ray's delay and X[stream, port]."""
        scene = self.scene
        row, col = np.arange(self.rows)[:, None] - (self.rows - 1) / 2, np.arange(self.cols) - (self.cols - 1) / 2
        for ray in scene.rays:
            X = scene.scale * ray.gain[:, None, None] * cis((ray.u * col + ray.v * row) / CIRCLE)
            X = X * cis(ray.doppler * after_the_middle / CIRCLE)
            weights = scene.layout.weights(ray) if scene.layout else np.ones(1)
            yield ray.tap.delay, (X.reshape(scene.streams, 1, -1) * weights[:, None]).reshape(scene.streams, -1)

    def positions(self, subcarriers):
        return (np.asarray(subcarriers, float) - self.indices[0]) / self.stride - self.span // 2

    def rebuild(self, subcarriers, later=0):
        scene, held, k = self.scene, self.scene.held, self.positions(subcarriers)
        taps = [*self.ray_taps(later - scene.horizon / 2)] if scene.moves else held.taps
        tau = np.array([((held.origin + delay + CIRCLE // 8) % CIRCLE - CIRCLE // 8) / CIRCLE for delay, _ in taps])
        X = np.reshape([X for _, X in taps], (len(tau), scene.streams * self.ports))
        h = (X.T @ cis(-np.outer(tau, k))).reshape(scene.streams, -1, len(k))
        if held.skews is not None:
            h *= cis(-held.skews[..., None] * k / (8 * self.span))
        for tone, turn in scene.seams:
            h[..., np.asarray(subcarriers) >= (self.indices[tone - 1] + self.indices[tone]) / 2] *= cis(turn / 1024)
        h = self.link.through_the_radio(h, subcarriers)
        if not scene.layers:
            return h
        _, sigma, Vh = np.linalg.svd(h.transpose(2, 0, 1), full_matrices=False)
        sigma[sigma < 1e-3 * sigma[:, :1]] = 0
        return (sigma[..., None] * Vh)[:, : scene.layers].transpose(1, 2, 0)
