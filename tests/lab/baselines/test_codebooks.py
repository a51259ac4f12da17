import itertools

import numpy as np
import pytest

from tap_core import Link, TapError, quality
from tap_core.paths import Paths, PathSet
from tap_core.precoding import Precoder
from tap_lab.baselines.codebooks import DopplerType2, EnhancedType2, Type1, Type2, type1, type2
from tap_lab.baselines.codebooks.carrier import Carrier
from tap_lab.baselines.codebooks.codebook import PANELS, Panel
from tap_lab.baselines.codebooks.combination import Beams
from tap_lab.baselines.codebooks.enhanced_pmi import EnhancedLayer, EnhancedPmi, Sizes
from tap_lab.baselines.codebooks.prediction import predict

NR = Link(273, 360e3, rx=2, pols=2, rows=2, cols=8)
NR4 = NR.replace(rx=4)
PANEL = Panel(8, 2)
DELAYS_S = [0, 12e-9, 31e-9, 55e-9, 90e-9, 140e-9]


def beam(panel, first, second):
    """v[l, m] as TS 38.214 §5.2.2.2.1 writes it."""
    o1, o2 = panel.oversampling
    cycles = [
        first * a / (o1 * panel.n1) + second * b / (o2 * panel.n2) for a in range(panel.n1) for b in range(panel.n2)
    ]
    return np.exp(2j * np.pi * np.array(cycles))


def power(codebook, window):
    return quality.received_power(window[-1], Precoder(codebook.decode(codebook.encode(window)).conj()))


def noise(*shape):
    return np.random.default_rng(0).standard_normal((*shape, 2)) @ [1, 1j] / np.sqrt(2)


def moving(link, times):
    """Four paths, each with a Doppler shift of its own."""
    rng = np.random.default_rng(1)
    gains = noise(4, link.rx, link.pols)
    paths = Paths(np.array([0, 1e-7, 2e-7, 4e-7]), *rng.uniform(-0.7, 0.7, (2, 4)), np.array([9.0, -6, 2, -11]), gains)
    h = PathSet([paths], [0]).cfr(link, 0, 5e-3 * np.asarray(times), 15)
    return h / np.sqrt(np.mean(np.abs(h) ** 2))


def covariances_of(precoders):
    return precoders @ precoders.conj().swapaxes(1, 2)


@pytest.mark.parametrize("shape", sorted(PANELS))
@pytest.mark.parametrize("rank", [1, 2])
def test_type1_words_have_orthogonal_layers_and_unit_power(shape, rank):
    words = type1.codebook(Panel(*shape), rank)
    gram = words.conj().swapaxes(-1, -2) @ words
    np.testing.assert_allclose(gram, np.broadcast_to(np.eye(rank) / rank, gram.shape), atol=1e-12)


def test_a_type1_word_follows_the_table():
    first, second = beam(PANEL, 29, 5), beam(PANEL, 29 + 8, 5)
    expected = np.block([[first[:, None], second[:, None]], [1j * first[:, None], -1j * second[:, None]]]) / 8
    np.testing.assert_allclose(type1.codebook(PANEL, 2)[29, 5, 3, 1], expected, atol=1e-12)


@pytest.mark.parametrize("rank", [1, 2])
def test_type1_search_finds_a_planted_word(rank):
    planted = type1.Type1Pmi(PANEL, rank, (7, 3, 0), np.array([0, 1, 1])).precoders()
    found = type1.search(PANEL, covariances_of(planted), rank).precoders()
    np.testing.assert_allclose(covariances_of(found), covariances_of(planted), atol=1e-9)


@pytest.mark.parametrize(("rank", "bits"), [(1, [5 + 3 + 2, 5 + 3 + 18 * 2]), (2, [5 + 3 + 2 + 1, 5 + 3 + 2 + 18])])
def test_type1_bits(rays, rank, bits):
    assert [Type1(NR, rank, wideband=wide).encode(rays(NR, DELAYS_S)).bits for wide in (True, False)] == bits


def test_type2_bits_and_precoder_follow_the_tables():
    k1, k2, c = np.array([5, 7, 0, 3, 3, 6]), np.array([[0, 1, 1, 1, 1, 0]]), np.array([[3, 0, 0, 5, 1, 6]])
    beams = Beams(PANEL, (1, 2), np.array([0, 3, 9]))
    pmi = type2.Type2Pmi(beams, [type2.Type2Layer(1, k1, k2, c)])
    # Of the two equal amplitudes, the later one is the weakest, and has QPSK.
    weights = np.sqrt([1 / 4 / 2, 1, 0, 1 / 16, 1 / 16, 1 / 2 / 2]) * np.exp(2j * np.pi * c[0] / [8, 8, 8, 8, 4, 8])
    v = np.array([beam(PANEL, 4 * n1 + 1, 4 * n2 + 2) for n1, n2 in [(0, 0), (3, 0), (1, 1)]])
    expected = np.concatenate([weights[:3] @ v, weights[3:] @ v])
    np.testing.assert_allclose(pmi.precoders()[0, :, 0], expected / np.linalg.norm(expected), atol=1e-12)
    assert pmi.fields == {"i11": 4, "i12": 10, "M": 3, "i13": 3, "i14": 15, "i21": 3 * 3 + 2, "i22": 3}


def test_etype2_precoder_follows_the_tables():
    bitmap, k2 = np.array([[0, 1, 0, 0], [1, 0, 0, 1]]), np.array([[0, 7, 0, 0], [5, 0, 0, 6]])
    sizes, c = Sizes.of(EnhancedType2.combinations[1], 1, 8, 1), np.array([[0] * 4, [4, 0, 0, 9]])
    layer = EnhancedLayer(sizes, 0, np.array([0, 3]), np.array([0]), 1, 11, bitmap[None], k2[None], c[None])
    pmi = EnhancedPmi(Beams(PANEL, (0, 0), np.array([2, 5])), [layer])
    first, second, y = beam(PANEL, 8, 0), beam(PANEL, 20, 0), np.exp(2j * np.pi * 5 * 3 / 8)
    expected = np.concatenate([second + 0.5j * y * first, 0.5 * 0.5**0.5 * np.exp(2j * np.pi * 9 / 16) * y * second])
    np.testing.assert_allclose(pmi.precoders()[5, :, 0], expected / np.linalg.norm(expected), atol=1e-12)


def test_doppler_precoder_follows_the_tables():
    sizes = Sizes.of(DopplerType2.combinations[0], 1, 8, 1, intervals=4)
    bitmap, k2, c = np.array([[[[1, 0, 0, 0]], [[0, 1, 0, 0]]], [[[7] * 4], [[5] * 4]], [[[0] * 4], [[2] * 4]]])
    layer = EnhancedLayer(sizes, 0, np.array([0]), np.array([0, 3]), 0, 15, bitmap, k2, c)
    precoders = EnhancedPmi(Beams(PANEL, (0, 0), np.array([2, 5])), [layer]).precoders().reshape(4, 8, 32)
    for interval in range(4):
        turn = np.exp(2j * np.pi * (2 / 16 + 3 * interval / 4))
        expected = np.append(beam(PANEL, 8, 0) + 0.5 * turn * beam(PANEL, 20, 0), np.zeros(16))
        np.testing.assert_allclose(precoders[interval, 5], expected / np.linalg.norm(expected), atol=1e-12)


@pytest.mark.parametrize(
    ("codebook", "bits"),
    [
        (EnhancedType2(NR, 1, 4), 4 + 11 + 5 + 12 + 40 + 5 + 4 + 7 * 19),
        (EnhancedType2(NR, 2, 4), 4 + 11 + 6 + 2 * (12 + 40 + 3 + 4) + 7 * 38),
        (EnhancedType2(NR4, 3, 4), 4 + 11 + 6 + 3 * (8 + 24 + 3 + 4) + 7 * 37),
        (EnhancedType2(NR4, 4, 4), 4 + 11 + 6 + 4 * (8 + 24 + 3 + 4) + 7 * 36),
        (EnhancedType2(NR, 1, 4, r=2), 4 + 11 + 5 + 4 + 7 + 40 + 5 + 4 + 7 * 19),
        (EnhancedType2(NR.replace(rows=4), 1, 4), 4 + 16 + 5 + 12 + 40 + 5 + 4 + 7 * 19),
        (EnhancedType2(NR.replace(rows=8), 1, 4), 4 + 20 + 5 + 12 + 40 + 5 + 4 + 7 * 19),
        (DopplerType2(NR, 1, 3, intervals=1), 4 + 11 + 4 + 12 + 40 + 4 + 4 + 7 * 9),
        (DopplerType2(NR, 1, 3, intervals=2), 4 + 11 + 5 + 12 + 80 + 5 + 4 + 7 * 19),
        (DopplerType2(NR, 2, 3, intervals=8), 4 + 11 + 6 + 2 * (12 + 80 + 4 + 3 + 4) + 7 * 38),
    ],
)
def test_etype2_bits_on_a_channel_that_fills_the_report(codebook, bits):
    sizes, ports = codebook.sizes, 2 * codebook.panel.n1 * codebook.panel.n2
    assert codebook.search(covariances_of(noise(sizes.intervals * sizes.subbands, ports, 4))).bits == bits


@pytest.mark.parametrize(("rank", "combination", "r"), list(itertools.product([2, 3, 4], [1, 6], [1, 2])))
def test_etype2_reports_keep_the_standards_limits(rank, combination, r):
    codebook = EnhancedType2(NR4, rank, combination, r=r)
    sizes, layers = codebook.sizes, codebook.encode(moving(NR4, [0])).layers
    assert len(layers) == rank
    assert sum(layer.bitmap.sum() for layer in layers) <= 2 * sizes.coefficients
    for layer in layers:
        assert layer.bitmap.sum() <= sizes.coefficients
        assert (layer.n3[0], len(set(layer.n3))) == (0, sizes.delays)
        assert [part[0, 0, layer.strongest] for part in (layer.bitmap, layer.k2, layer.c)] == [1, 7, 0]
        assert layer.k1 > 0
        if r == 2:
            assert np.all((layer.n3 - layers[0].window_start) % sizes.subbands < 2 * sizes.delays)


@pytest.mark.parametrize("kind", [Type2, EnhancedType2])
@pytest.mark.parametrize("link", [NR, Link(52, 180e3, pols=2, rows=4, cols=2), Link(1272, 30e3, pols=2, cols=8)])
def test_type2_codebooks_beat_type1_and_nearly_match_one_path(rays, kind, link):
    one, several = rays(link, [40e-9]), rays(link, DELAYS_S[:3])
    assert power(kind(link), one) > 0.9
    assert power(kind(link), several) > power(Type1(link), several)


@pytest.mark.parametrize(("rows", "cols"), [(3, 8), (4, 8), (16, 2), (4, 16), (8, 8)])
def test_rel19_panels_nearly_match_one_path(rays, rows, cols):
    link = Link(52, 180e3, pols=2, rows=rows, cols=cols)
    assert power(EnhancedType2(link), rays(link, [40e-9])) > 0.9


def test_each_aim_wins_its_own_measure(rays):
    def scores(aim, window):
        codebook = EnhancedType2(NR, 2, 3, aim=aim)
        beams = codebook.decode(codebook.encode(window)).conj()
        return power(codebook, window), quality.sgcs(window[0], Precoder(beams[..., ::16], 16)).mean()

    windows = [rays(NR, DELAYS_S, seed) for seed in range(4)]
    for_power, for_sgcs = (np.mean([scores(aim, window) for window in windows], axis=0) for aim in ("power", "sgcs"))
    assert for_power[0] > for_sgcs[0]
    assert for_power[1] < for_sgcs[1]


def test_the_predictor_follows_moving_paths_through_noise():
    link = Link(52, 180e3, rx=2, pols=2, cols=4)
    h = moving(link, [*range(8), 8.5, 10])
    predicted = predict(link, h[:8] + 0.1 * noise(8, *link.shape), np.array([1.5, 3]))
    assert quality.nmse_db(h[8:], predicted) < -18


def test_the_doppler_codebook_ages_less_than_rel16():
    link = Link(52, 180e3, pols=2, cols=8)
    h, doppler, rel16 = moving(link, range(12)), DopplerType2(link, intervals=4), EnhancedType2(link)
    report, held = doppler.encode(h[:8], None, 1), rel16.decode(rel16.encode(h[:8]))
    ahead = [quality.received_power(h[8 + t], Precoder(doppler.decode(report, t).conj())) for t in range(4)]
    aged = [quality.received_power(h[8 + t], Precoder(held.conj())) for t in range(4)]
    assert np.mean(ahead) > np.mean(aged) + 0.2


@pytest.mark.parametrize(
    ("link", "spacing_hz", "blocks"),
    [
        (Link(256, 30e3, cols=2), 30e3, 22),
        (Link(3276, 30e3, cols=2), 30e3, 273),
        (Link(1620, 60e3, cols=2), 60e3, 135),
        (Link(52, 180e3, cols=2), 15e3, 52),
        (Link(16, 360e3, cols=2), 30e3, 16),
        (Link(48 * np.arange(13), 15e3, cols=2), 15e3, 52),
        (Link(256, 78125, cols=2), 15e3, 112),
    ],
)
def test_blocks_follow_the_spacing(link, spacing_hz, blocks):
    carrier, offsets_hz = Carrier.of(link), link.frequencies_hz - link.frequencies_hz[0]
    assert (carrier.spacing_hz, carrier.blocks) == (spacing_hz, blocks)
    np.testing.assert_array_equal(carrier.block_of_tone, offsets_hz // (12 * spacing_hz))


@pytest.mark.parametrize(
    ("kind", "link", "options", "message"),
    [
        (EnhancedType2, Link(273, 360e3, rows=8, cols=8), {}, "one dual-polarised panel"),
        (Type2, NR.replace(rows=4), {}, "one dual-polarised panel"),
        (EnhancedType2, Link(256, 30e3, pols=2, cols=4), {}, "22 resource blocks"),
        (Type1, Link(4096, 30e3, pols=2, cols=4), {"wideband": True}, "at most 275"),
        (Type1, NR4, {"layers": 3}, "from 1 to 2"),
        (Type2, NR4, {"layers": 3}, "from 1 to 2"),
        (EnhancedType2, NR.replace(rx=8), {"layers": 5}, "from 1 to 4"),
        (EnhancedType2, NR, {"layers": 3}, "rx=2"),
        (EnhancedType2, NR4, {"layers": 3, "combination": 7}, "at most 2 layers"),
        (EnhancedType2, NR, {"combination": 8, "r": 2}, "r=1"),
        (EnhancedType2, NR, {"subband": 4}, "16 or 32 blocks"),
        (EnhancedType2, Link(24, 180e3, rx=4, pols=2, cols=2), {"combination": 3}, "too many for 4 ports"),
        (EnhancedType2, NR4.replace(subcarriers=24), {"layers": 3, "combination": 1, "subband": 8}, "too few"),
        (DopplerType2, NR, {"intervals": 3}, "1, 2, 4 or 8"),
        (DopplerType2, NR, {"step": 0}, "above 0"),
        (DopplerType2, NR, {"step": np.inf}, "finite"),
        (DopplerType2, NR, {"step": "1/4"}, "finite number"),
        (Type1, NR, {"wideband": "false"}, "True or False"),
    ],
)
def test_what_the_standard_does_not_allow_is_refused(kind, link, options, message):
    with pytest.raises(TapError, match=message):
        kind(link, **options)


def test_a_doppler_report_holds_its_last_precoder_and_has_none_before_its_first():
    codebook = DopplerType2(NR, subband=16.0, intervals=2.0)
    report = codebook.encode(np.exp(9j * np.random.default_rng(0).random((3, *NR.shape))))
    assert np.array_equal(codebook.decode(report, later=5), codebook.decode(report, later=1))
    with pytest.raises(TapError, match="later"):
        codebook.decode(report, later=-1)


@pytest.mark.parametrize("kind", [Type1, Type2, EnhancedType2, DopplerType2])
def test_a_channel_of_zeros_gets_finite_beams(kind):
    codebook = kind(NR, 2)
    assert np.isfinite(codebook.decode(codebook.encode(np.zeros((2, *NR.shape), np.complex64)))).all()
