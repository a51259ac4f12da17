import numpy as np
import pytest
import torch
from sionna.phy.channel import cir_to_ofdm_channel, subcarrier_frequencies
from sionna.phy.channel.tr38901 import PanelArray
from sionna.phy.mimo import StreamManagement
from sionna.phy.ofdm import LMMSEPostEqualizationSINR, ResourceGrid, RZFPrecodedChannel

from tap_core import Batch, TapError, precoding, quality
from tap_core.adapters.sionna import CSIFeedback
from tap_core.adapters.sionna_links import ServingLinks
from tap_core.codec import TapCodec
from tap_lab.baselines.codebooks import DopplerType2, EnhancedType2

GRID = ResourceGrid(1, 64, 120e3, num_guard_carriers=(5, 6), dc_null=True)
USED = GRID.effective_subcarrier_ind
ARRAY = PanelArray(2, 4, "dual", "cross", "38.901", 3.5e9)
WAVELENGTH = 299792458 / 3.5e9


def channel(array=ARRAY, batch=2, rx=4, rx_ant=2, tx=2, steps=1, paths=3, doppler=0.05):
    """Plane waves on Sionna's own antenna positions and frequencies."""
    rng = np.random.default_rng(0)
    links = (batch, rx, 1, tx, 1, paths)
    gains = rng.normal(size=(batch, rx, rx_ant, tx, 1, paths, 2)) @ [1, 1j]
    steering = np.einsum(
        "brtlc,pc->brtpl", rng.uniform(-0.7, 0.7, (batch, rx, tx, paths, 3)), array.ant_pos / WAVELENGTH
    )
    cycles = steering[:, :, None, ..., None] + rng.uniform(-doppler, doppler, links)[..., None] * np.arange(steps)
    a = torch.tensor(1e-5 * gains[..., None] * np.exp(2j * np.pi * cycles), dtype=torch.complex64)
    tau = torch.tensor(rng.uniform(0, 2e-6, (batch, rx, tx, paths)), dtype=torch.float32)
    return cir_to_ofdm_channel(subcarrier_frequencies(64, 120e3), a, tau)


def nmse_db(h, h_hat, axis=(2, 4, 5, 6)):
    return quality.nmse_db(h.numpy()[..., USED], h_hat.numpy()[..., USED], axis=axis)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
@pytest.mark.parametrize("array", [ARRAY, (2, 2, 4), None])
def test_h_hat_is_like_h(dtype, array):
    h, block = channel().to(dtype), CSIFeedback(GRID, array, target_nmse_db=-25)
    h_hat = block(h)
    assert (h_hat.shape, h_hat.dtype, h_hat.device) == (h.shape, h.dtype, h.device)
    assert -40 < nmse_db(h, h_hat).max() < -24.7
    np.testing.assert_allclose(block.nmse_db, nmse_db(h, h_hat), atol=1)
    assert (block.status == "ok").all()


@pytest.mark.parametrize("panels", [{}, {"num_rows": 2, "num_cols": 2}])
def test_ports_reach_the_codec_by_polarisation_row_and_column(panels):
    array = PanelArray(2, 3, "dual", "VH", "omni", 3.5e9, **panels)
    _, across, up = (array.ant_pos / WAVELENGTH).numpy().T
    labels = np.stack(
        [np.isin(np.arange(array.num_ant), array.ant_ind_pol2), 2 * (up.max() - up), 2 * (across - across.min())]
    )
    h = np.broadcast_to(labels[None, None, :, None, :, None, None], (1, 1, 3, 1, array.num_ant, 1, 64))
    for description in [array] if panels else [array, (2, 2, 3)]:
        links = ServingLinks(h.shape, GRID, description, True)
        expected = np.indices((links.link.pols, links.link.rows, links.link.cols)).reshape(3, -1)
        np.testing.assert_allclose(links.measure(h, 0)[0, ..., 0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("spacings", "sizes"),
    [
        ({"panel_horizontal_spacing": 3.7, "panel_vertical_spacing": 2.2}, (6, 2, 2, 4)),
        ({"panel_horizontal_spacing": 3.7}, (3, 2, 4, 4)),
        ({"panel_vertical_spacing": 2.2}, (2, 2, 2, 12)),
        ({}, (1, 2, 4, 12)),
    ],
)
def test_gaps_divide_an_array_into_panels(spacings, sizes):
    array = PanelArray(2, 4, "dual", "cross", "38.901", 3.5e9, num_rows=2, num_cols=3, **spacings)
    h = channel(array, batch=1, rx=2, tx=1)
    link = ServingLinks(tuple(h.shape), GRID, array, True).link
    assert (link.panels, link.pols, link.rows, link.cols) == sizes
    known, each = CSIFeedback(GRID, array), CSIFeedback(GRID, (6, 2, 2, 4))
    assert max(nmse_db(h, known(h)).max(), nmse_db(h, each(h)).max()) < -19.7
    assert known.bits.sum() <= each.bits.sum() < 2 * 400


def test_more_panels_than_a_link_allows_are_one():
    array = PanelArray(1, 2, "single", "V", "omni", 3.5e9, num_cols=17, panel_horizontal_spacing=1.3)
    h = channel(array, batch=1, rx=1, tx=1)
    assert nmse_db(h, CSIFeedback(GRID, array)(h)).max() < -19.7


def test_the_link_has_sionnas_frequencies():
    link = ServingLinks(tuple(channel().shape), GRID, ARRAY, True).link
    np.testing.assert_allclose(link.frequencies_hz, subcarrier_frequencies(64, 120e3)[USED])


def test_nulled_subcarriers_are_never_read_and_may_be_left_out():
    h = channel()
    spoiled = torch.full_like(h, torch.nan)
    spoiled[..., USED] = h[..., USED]
    h_hat = CSIFeedback(GRID, ARRAY)(spoiled)
    assert h_hat.abs().min() > 0
    assert torch.equal(h_hat[..., USED], CSIFeedback(GRID, ARRAY)(h[..., USED]))


def test_only_serving_links_report_and_the_budget_holds():
    association = np.array([[1, 0], [0, 1], [0, 1], [1, 0]])
    block = CSIFeedback(GRID, ARRAY, StreamManagement(association, 4), max_bits=400)
    h = channel()
    h_hat = block(h)
    assert (nmse_db(h, h_hat)[:, association == 1] < -10).all()
    assert not h_hat.movedim(3, 2)[:, association == 0].any()
    assert ((block.bits > 0) == association).all()
    assert block.bits.max() <= 400


@pytest.mark.parametrize("steps_a_call", [1, 5, 10])
def test_period_and_delay_run_on_across_calls(steps_a_call):
    h = channel(batch=1, rx=1, tx=1, steps=10)
    block, parts, reports = CSIFeedback(GRID, ARRAY, report_period=3, delay=2), [], 0
    for part in h.split(steps_a_call, dim=5):
        parts.append(block(part))
        reports += block.bits.item()
    at_once = CSIFeedback(GRID, ARRAY, report_period=1)(h)
    assert torch.equal(torch.cat(parts, dim=5), at_once[..., [0, 0, 0, 0, 0, 3, 3, 3, 6, 6], :])
    each = CSIFeedback(GRID, ARRAY)
    assert reports == sum((each(h[..., [time], :]), each.bits.item())[1] for time in (0, 3, 6, 9))


def test_prediction_makes_up_for_delay():
    h = channel(batch=1, rx=2, tx=1, steps=10)
    late, predicted = (
        nmse_db(
            h[..., -1:, :],
            CSIFeedback(GRID, ARRAY, report_period=1, delay=1, target_nmse_db=-30, **more)(h)[..., -1:, :],
        )
        for more in ({}, {"window": 8, "ahead": 1})
    )
    assert (predicted < late - 6).all()


def test_a_report_with_a_horizon_does_not_age():
    h = channel(batch=1, rx=2, tx=1, steps=28, doppler=0.05)
    held, moved = (
        nmse_db(h[..., -4:, :], CSIFeedback(GRID, ARRAY, report_period=4, window=6, **more)(h)[..., -4:, :])
        for more in ({}, {"horizon": 1})
    )
    assert moved.max() < -18 < -15 < held.min()


def test_each_ue_chooses_its_rank_for_its_own_noise():
    h, block = channel(batch=1, rx=2, tx=1), CSIFeedback(GRID, ARRAY, layers="auto", max_bits=256)
    h_hat = block(h, data_no=np.array([[[1e-6], [1e-12]]]))
    assert block.layers.ravel().tolist() == [1, 2]
    assert np.isfinite(block.sinr_db).sum(axis=-1).ravel().tolist() == [1, 2]
    assert np.isfinite(zero_forced(h, h_hat)).all()


def test_a_new_drop_needs_a_reset_only_if_the_block_remembers():
    h, plain, tracked = channel(), CSIFeedback(GRID), CSIFeedback(GRID, track=True)
    plain(h), tracked(h)
    with pytest.raises(TapError, match="reset"):
        tracked(h[:1])
    tracked.reset()
    assert nmse_db(h[:1], tracked(h[:1])).max() < -19.7
    assert nmse_db(h[:1], plain(h[:1])).max() < -19.7


def test_one_bad_link_fails_alone():
    h, block = channel(), CSIFeedback(GRID, ARRAY)
    h[1, 2, :, 0] = torch.nan
    assert block(h).isfinite().all()
    assert list(block.errors) == [(1, 2, 0)]
    assert (block.status == "ok").sum() == 15


def test_layers_fill_the_first_antennas():
    h = channel(batch=1, rx=1, tx=1)
    h_hat = CSIFeedback(GRID, ARRAY, layers=1)(h)[0, 0, :, 0, :, 0, USED].numpy()
    beams = precoding.svd(h_hat, normalisation="total", max_rank=1)
    assert 0 < abs(h_hat[1]).max() < 1e-3 * abs(h_hat[0]).max()
    assert quality.received_power(h[0, 0, :, 0, :, 0, USED].numpy(), beams) > 0.98


def zero_forced(h, h_hat):
    """Sionna's effective channel [ue, rx_ant, stream, subcarrier] in one cell."""
    ues, antennas = h.shape[1:3]
    streams = StreamManagement(np.ones((ues, 1)), ues * antennas)
    h_eff = RZFPrecodedChannel(GRID, streams)(h, torch.ones(1, 1, ues * antennas), h_hat=h_hat)
    return h_eff[0, :, :, 0, :, 0].numpy()


@pytest.mark.parametrize("options", [{"layers": 1}, {"layers": 2, "max_bits": 32}, {"max_bits": 32}, {"max_bits": 64}])
@pytest.mark.parametrize("same_ues", [False, True])
def test_reports_of_low_rank_leave_sionnas_precoder_finite(options, same_ues):
    h = channel(batch=1, tx=1)[:, [0, 0, 1] if same_ues else [0, 1, 2]]
    power = abs(zero_forced(h, CSIFeedback(GRID, ARRAY, **options)(h))) ** 2
    assert np.isfinite(power).all()
    assert power.sum(axis=(0, 1)).all()


def test_one_layer_for_two_antennas_gathers_the_power_and_says_so():
    h, block = channel(batch=1, rx=1, tx=1), CSIFeedback(GRID, ARRAY, layers=1)
    gathered = (abs(zero_forced(h, block(h))[0, :, 0]) ** 2).sum(axis=0)
    best = np.linalg.norm(h[0, 0, :, 0, :, 0, USED].numpy(), 2, axis=(0, 1)) ** 2
    assert gathered.sum() > 0.98 * best.sum()
    assert block.layers.tolist() == [[[1]]]


@pytest.mark.parametrize("fault", [0, torch.nan])
@pytest.mark.parametrize("options", [{}, {"layers": 1}])
def test_a_link_without_a_report_leaves_its_cell_served(fault, options):
    h = channel(batch=1, rx=3, tx=1)
    spoiled = h.clone()
    spoiled[0, 0] = fault
    good, bad = (abs(zero_forced(h, CSIFeedback(GRID, ARRAY, **options)(each))) ** 2 for each in (h, spoiled))
    assert np.isfinite(bad).all()
    for ue in (1, 2):
        assert bad[ue, :, 2 * ue].sum() > 0.5 * good[ue, :, 2 * ue].sum()


def test_independent_rows_are_just_what_the_batch_rebuilds():
    h = channel(batch=1, rx=3, tx=1)
    links = ServingLinks(tuple(h.shape), GRID, ARRAY, True)
    expected = Batch(links.link).feed_back(links.measure(h.numpy(), 0)[:, None], 0).h_hat
    np.testing.assert_array_equal(links.measure(CSIFeedback(GRID, ARRAY)(h).numpy(), 0), expected)


def test_a_failure_shows_although_a_later_report_succeeds():
    h, block = channel(batch=1, rx=2, tx=1, steps=2), CSIFeedback(GRID, ARRAY, report_period=1)
    h[0, 1, ..., 0, :] = torch.nan
    block(h)
    assert block.status.ravel().tolist() == ["ok", "failed"]
    assert "NaN" in block.errors[0, 1, 0]
    block(h[..., 1:, :])
    assert not block.errors


def test_a_single_polarised_array_gets_its_geometry():
    array = PanelArray(2, 4, "single", "V", "38.901", 3.5e9)
    h, known, unknown = channel(array), CSIFeedback(GRID, array), CSIFeedback(GRID)
    assert nmse_db(h, known(h)).max() < -19.7
    unknown(h)
    assert known.bits.sum() < 0.8 * unknown.bits.sum()


def test_our_precoder_and_sum_rate_agree_with_sionnas():
    h, noise_var = channel(batch=1, rx_ant=1, tx=1) * 1e5, 0.5
    streams, h_hat = StreamManagement(np.ones((4, 1)), 4), CSIFeedback(GRID, ARRAY, max_bits=128)(h)
    h_eff = RZFPrecodedChannel(GRID, streams)(h, torch.full((1, 1, 4), 0.25), h_hat=h_hat, alpha=4 * noise_var)
    sinr = LMMSEPostEqualizationSINR(GRID, streams)(h_eff, noise_var, interference_whitening=False)
    theirs = 4 * torch.log2(1 + sinr).mean().item()
    truth, known = (x[0, :, :, 0, :, 0, USED].numpy() for x in (h, h_hat))
    ours = quality.sum_rate(truth, precoding.rzf(known, noise_var, normalisation="total"), noise_var)
    assert ours == pytest.approx(theirs, rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "cut", "cause"),
    [
        ({}, np.s_[0], "axes"),
        ({}, np.s_[..., :40], "40 subcarriers"),
        ({"bs_array": (1, 2, 4)}, np.s_[:], "8 antennas"),
        ({"serving": np.ones((3, 3))}, np.s_[:], "serving"),
        ({"delay": -1}, np.s_[:], "delay"),
        ({"ahead": 1}, np.s_[:], "window"),
    ],
)
def test_bad_input_names_its_cause(arguments, cut, cause):
    with pytest.raises(TapError, match=cause):
        CSIFeedback(GRID, **arguments)(channel()[cut])


def test_a_block_calibrates_and_hands_its_link_on():
    h = channel(batch=1, rx=24, tx=1)
    h = h * torch.exp(9j * torch.rand(16, 1, 1, generator=torch.Generator().manual_seed(0)))
    block = CSIFeedback(GRID, ARRAY)
    block(h)
    before, link = block.bits.sum(), block.calibrate(h, progress=False)
    for calibrated in (block, CSIFeedback(GRID, ARRAY, link=link)):
        assert nmse_db(h, calibrated(h)).max() < -19.9
        assert calibrated.bits.sum() < 0.5 * before
    with pytest.raises(TapError, match="link must be"):
        CSIFeedback(GRID, (1, 4, 4), link=link)(h)


def test_tap_as_a_codec_gives_what_the_block_gives_by_itself():
    h, timing = channel(steps=6), {"report_period": 2, "delay": 1, "track": True, "max_bits": 400}
    own, plugged = CSIFeedback(GRID, ARRAY, **timing), CSIFeedback(GRID, ARRAY, codec=TapCodec, **timing)
    torch.testing.assert_close(plugged(h), own(h), atol=1e-9, rtol=1e-4)
    np.testing.assert_array_equal(plugged.bits, own.bits)


BLOCKS = ResourceGrid(1, 64, 180e3)


def beam_power(h, h_hat):
    """[time]: the share of the best beam's power that the first row's conjugate gathers."""
    ues = [x.numpy()[0, :, :, 0] for x in (h, h_hat[:, :, :1])]
    return np.array(
        [
            quality.received_power(ues[0][..., t, :], precoding.Precoder(ues[1][..., t, :].conj()))
            for t in range(h.shape[5])
        ]
    )


def test_a_codebook_gives_beams_at_the_channels_level_and_one_bad_link_fails_alone():
    h = channel(batch=1, rx=3, tx=1, paths=1)
    h[0, 1], h[0, 2] = 0, torch.nan
    block = CSIFeedback(BLOCKS, ARRAY, codec=EnhancedType2, combination=2)
    h_hat = block(h)
    assert block.status.ravel().tolist() == ["ok", "empty", "failed"]
    assert (block.layers.ravel().tolist(), h_hat.isfinite().all()) == ([1, 0, 0], True)
    assert 30 < block.bits[0, 0, 0] < 100
    (share,) = beam_power(h[:, :1], h_hat[:, :1])
    assert share > 0.9
    assert block.nmse_db[0, 0, 0] == pytest.approx(10 * np.log10(1 - share), abs=0.01)
    assert h_hat[0, 0, 0].norm() / h[0, 0].norm() == pytest.approx(share**0.5, abs=1e-3)


def test_a_report_with_a_horizon_moves_on_between_reports():
    h, timing = (
        channel(batch=1, rx=2, rx_ant=1, tx=1, steps=28, paths=4, doppler=0.12),
        {"report_period": 4, "window": 6},
    )
    held, moved = (
        beam_power(h, CSIFeedback(BLOCKS, ARRAY, codec=DopplerType2, intervals=count, step=1 / 4, **timing)(h))[-4:]
        for count in (1, 4)
    )
    assert moved[1:].mean() > held[1:].mean() + 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [({"codec": EnhancedType2, "layers": 3}, "from 1 to 2"), ({"codec": lambda link: object()}, "is no codec")],
)
def test_a_codec_that_cannot_serve_the_link_says_why(options, message):
    with pytest.raises(TapError, match=message):
        CSIFeedback(BLOCKS, ARRAY, **options)(channel())
