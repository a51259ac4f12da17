"""docs/format.md is enough to write a decoder: one written from it agrees with tap_core's on any payload."""

import contextlib
import copy
import random
import runpy
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from tap_core import Decoder, Encoder, Link, TapError
from tap_core.format.seal import sealed
from tap_core.format.versions import FORMAT

HERE = Path(__file__).parent
page = module_from_spec(spec_from_file_location("reference_decoder", HERE / "reference_decoder.py"))
page.__spec__.loader.exec_module(page)
golden = runpy.run_path(str(HERE / "golden" / "make.py"))
CASES = {verdict: golden["committed"](verdict) for verdict in ("decode", "refuse")}
GOOD = [name for name in CASES["decode"] if "paper" not in name]
LINKS = {
    "panel": Link(48, 1.44e6, rx=2, pols=2, rows=2, cols=4),
    "eight rx": Link(24, 2e6, rx=8, pols=2, cols=4),
    "long line": Link(32, 1e6, cols=128),
    "column": Link(27, 1e6, rx=3, rows=5, cols=1),
    "gaps": Link([*range(-301, -100, 9), *range(14, 200, 6)], 120e3, rx=2, cols=3),
    "lone antenna": Link(273, 360e3, cols=1),
    "two panels": Link(48, 1.44e6, rx=2, panels=2, pols=2, rows=2, cols=3),
    "five panels": Link(32, 2e6, panels=5, cols=4),
    "calibrated": golden["with_a_radio"](Link(40, 1e6, rx=2, pols=2, cols=3)),
}
OPTIONS = {
    "default": {},
    "exact": {"target_nmse_db": -55, "max_bits": 6000},
    "taps": {"method": "taps", "max_taps": 3},
    "tiny": {"max_bits": 32},
    "rank": {"layers": "auto", "max_bits": 160},
    "one layer": {"layers": 1},
    "two layers": {"layers": 2, "max_bits": 400},
}
PAIRS = [(link, options) for link in LINKS for options in OPTIONS if options != "two layers" or LINKS[link].rx > 1]


def assert_close(expected, h, layers, floor=0):
    """To −60 dB. Layers are free in their phases, and equally strong ones may be mixed."""
    assert h.shape == expected.shape
    h, expected = h.astype(complex), expected.astype(complex)
    tolerance = 1e-3 * np.linalg.norm(expected) + floor
    if layers:
        assert np.linalg.norm(np.linalg.norm(h, axis=1) - np.linalg.norm(expected, axis=1)) <= tolerance
        left, _, right = np.linalg.svd(np.einsum("apk,bpk->kab", expected, h.conj()))
        h = np.einsum("kab,bpk->apk", left @ right, h)
    assert np.linalg.norm(h - expected) <= tolerance


class Both:
    """Feeds the two decoders alike."""

    def __init__(self, link, report_format=FORMAT):
        self.decoder = Decoder(link, report_format=report_format)
        self.reference = page.ReferenceDecoder(link.to_bytes(), report_format)
        self.loudest = 0

    def accept(self, payload, subcarriers=None):
        """Whether they accept the payload. They must agree on that, and on what it holds."""
        try:
            expected = self.reference.decode(payload, subcarriers)
        except page.Refused:
            with pytest.raises(TapError):
                self.decoder.decode(payload)
            return False
        taps, scene = self.decoder.read(payload), self.reference.scene
        assert (taps.horizon, list(taps.sinr_db)) == (scene.horizon, scene.sinr_db or [])
        earliest_s = -self.decoder.link.period_s * (1 / 8 + 2**-34)
        # An update can cancel a gain exactly, which leaves only rounding.
        self.loudest = max(self.loudest, np.linalg.norm(expected.astype(complex)))
        close = partial(assert_close, layers=scene.layers, floor=1e-12 * self.loudest)
        close(expected, taps.rebuild(subcarriers, earliest_s=earliest_s))
        if later := 0.7 * scene.horizon:
            close(self.reference.rebuild(self.reference.indices, later), taps.at(later).rebuild())
        return True


@pytest.mark.parametrize("name", GOOD)
def test_committed_reports_decode(name):
    case = CASES["decode"][name]
    reference = page.ReferenceDecoder(case.link.to_bytes(), case.format)
    *_, h = map(reference.decode, case.payloads)
    assert_close(case.h, h, reference.scene.layers)


@pytest.mark.parametrize("name", CASES["refuse"])
def test_committed_faults_are_refused(name):
    case = CASES["refuse"][name]
    reference = page.ReferenceDecoder(case.link.to_bytes(), case.format)
    *earlier, last = case.payloads
    for payload in earlier:
        reference.decode(payload)
    with pytest.raises(page.Refused):
        reference.decode(last)


@pytest.mark.parametrize(("link", "options"), PAIRS)
def test_fresh_reports_agree_on_and_off_the_grid(channels, link, options):
    ue, link = PAIRS.index((link, options)), LINKS[link]
    payload = bytes(Encoder(link, **OPTIONS[options]).encode(channels.traced(link, ue), 0))
    assert Both(link).accept(payload, [*link.indices, *np.linspace(link.indices[0] - 2.5, link.indices[-1] + 2.5, 9)])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {"max_bits": 500}) for name in LINKS),
        ("panel", {}),
        ("panel", {"max_bits": 32}),
        ("calibrated", {"max_bits": 32}),
        ("eight rx", {"layers": 2}),
    ],
)
def test_tracked_reports_agree(channels, name, options):
    link = LINKS[name]
    both, encoder, ages = Both(link), Encoder(link, track=True, **options), [0]
    for h in channels.traced(link, 2, steps=40, kmh=5):
        assert both.accept(bytes(encoder.encode(h[None], 0)))
        ages.append(ages[-1] + 1 if both.reference.update else 1)
    assert max(ages) > 16


def test_tracked_reports_of_two_sites_agree(channels):
    site, rng = Link(48, 1.44e6, panels=3, pols=2, rows=2, cols=2), np.random.default_rng(0)
    course = np.concatenate([h / abs(h).mean() for h in (channels.traced(site, ue, 6) for ue in (2, 5))], axis=2)
    link, gains = site.replace(panels=6), np.array([[1], [0.6], [1], [1], [1], [1.4]])
    both, encoder = Both(link), Encoder(link, track=True, target_nmse_db=-25)
    for h in course:
        turned = h * (gains * np.exp(2j * np.pi * rng.random((6, 1)))).repeat(8, axis=0)
        assert both.accept(bytes(encoder.encode(turned[None], 0)))
    scene = both.reference.scene
    assert (len(scene.layout.groups), scene.age, {bool(ray.tied) for ray in scene.rays}) == (2, 6, {False, True})
    assert scene.layout.panels[1].gain < 0 < scene.layout.panels[5].gain


@pytest.mark.parametrize("name", GOOD)
def test_spoiled_reports_meet_the_same_fate(name):
    case, rng = CASES["decode"][name], random.Random(name)
    payloads = case.payloads[:3]
    for _ in range(min(1000 // sum(map(len, payloads)) + 1, 12)):
        both, victim = Both(case.link, case.format), rng.randrange(len(payloads))
        spoiled = bytearray(payloads[victim])
        # Only a flip near the end has much chance of being accepted.
        spoiled[rng.choice([-1, rng.randrange(len(spoiled))])] ^= 1 << rng.randrange(8)
        spoiled[0] %= 255
        for payload in [*payloads[:victim], bytes(spoiled), *payloads[victim:]]:
            both.accept(payload)


class Improviser(page.Symbols):
    """Makes up each symbol as it is asked for, and so writes payloads that no encoder would."""

    def __init__(self, rng, first, last, counter):
        self.rng, self.floor, self.length = rng, 0, 1
        self.narrow(first << 24, (last + 1 - first) << 24)
        self.low = counter * (self.range // 16)

    def narrow(self, offset, width):
        self.floor, self.range = self.floor + offset, width
        while self.range < 1 << 24:
            self.floor, self.range, self.length = 256 * self.floor, 256 * self.range, self.length + 1
        self.low = self.rng.randrange(self.range - 4096)

    def number(self, *contexts):
        """Now and then a huge one, which the priors alone would never give."""
        greatest = {"TAP_COUNT": 6, "REMAINDER_HEAD": 3, "STEP_CHANGE": 16}
        greatest |= {
            "HORIZON": 10,
            "ELAPSED": 15,
            "HEAD": 3,
            "SEAMS": 4,
            "JUMP_MODE": 4,
            "PRECISION": 8,
            "JUMP_SIZE": 8,
            "GAP_BY_LAST": 8,
        }
        greatest = greatest.get(contexts[0][0], 42)
        c, chance = 0, 0.5 if contexts[0][0] == "HORIZON" else 0.05
        for c in range(1, self.rng.randrange(greatest) if self.rng.random() < chance else 0):
            self.low = 0
            self.decide(c - 1, *contexts)
        while c < 47 and self.decide(c, *contexts):
            c += 1
        return page.floor_of(c) + self.uniform(page.floor_of(c + 1) - page.floor_of(c))

    def weighted(self, chance):
        """Extensions and updates of taps are rare under the priors."""
        if 22 < chance <= 1024 and self.rng.random() < 0.02 + 0.3 * (chance == 1024):
            self.low = 0
        return super().weighted(chance)

    def finish(self):
        self.payload = (-(-self.floor >> 24)).to_bytes(self.length, "big")


def made_up(link, rng):
    """A key, updates and a plain report. They are well formed, but heed none of the format's limits."""

    def improviser(_, first, last):
        return Improviser(rng, first, last, author.next_counter() if first == 191 else rng.randrange(16))

    author = page.ReferenceDecoder(link.to_bytes(), FORMAT, improviser)
    for first_byte in [rng.choice([176, 176, 182, 185]), 191, rng.choice([0, 80, 160]), 191, 191]:
        before = copy.copy(author)
        # A precision of 0, which is not refused here, cannot be applied. The payload is whole by then.
        try:
            with patch.object(page, "refuse_if", lambda *_: None), contextlib.suppress(ZeroDivisionError):
                author.read(bytes([first_byte]))
        except IndexError:  # An earlier report was past a limit, and left a context that does not exist.
            return
        payload = author.symbols.payload
        yield sealed(link, before.scrambled(payload) if first_byte == 191 else payload)


@pytest.mark.parametrize("name", LINKS)
def test_made_up_reports_meet_the_same_fate(name):
    both, rng = Both(LINKS[name]), random.Random(name)
    assert sum(both.accept(payload) for _ in range(4) for payload in made_up(LINKS[name], rng)) >= 5


def test_a_repeated_key_is_refused_even_after_the_scene_is_forgotten():
    case = CASES["decode"]["2: tracked"]
    both, (key, update, *_) = Both(case.link, case.format), case.payloads
    assert [both.accept(payload) for payload in (key, key, update, key)] == [True, False, False, False]


@pytest.mark.parametrize("name", ["gaps", "two panels", "calibrated"])
def test_the_envelope_is_as_the_page_says(channels, name):
    link, envelope = LINKS[name], runpy.run_path(str(HERE / "reference_link.py"))["envelope"]
    encoder, both, decoder = Encoder(link, layers=1, track=True), Both(link), Decoder(link)
    for counter, h in enumerate(channels.traced(link, 2, steps=2)):
        found = envelope((report := encoder.encode(h[None])).pack())
        assert (found.version, found.fingerprint, found.counter) == (FORMAT, both.reference.link.fingerprint, counter)
        assert (found.epoch, found.outcome) == (report.epoch, report.target_met + 2)
        assert (found.taps, found.nmse_db, found.snr_db) == (report.taps, report.nmse_db, report.snr_db)
        assert_close(found.level * both.reference.decode(found.payload), decoder.decode(report), layers=1)
