"""Each augmentation does what its name says, by a measurement of its output."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepspeech_training.errors import UserError
from deepspeech_training.feeding.augment import Augmenter, Draw, parse_augmentations
from deepspeech_training.feeding.augment.grammar import KINDS
from deepspeech_training.feeding.augment.noise import NoiseSource
from deepspeech_training.runtime.features import DCT, FeatureSettings, mfcc_from_spectrogram, spectrogram
from tests.feeding.clips import RATE, noise, tone, write_set

SETTINGS = FeatureSettings()
ONES = np.ones((200, 257), np.float32)


def apply(spec, data, clip=0, seed=1, needed=1):
    augmentations = parse_augmentations([spec])
    data = data.copy()
    data.setflags(write=False)  # as it comes from a cache
    rate = RATE if data.ndim == 1 else 50
    result = Augmenter(augmentations, seed).augment(augmentations[0].domain, data, rate, Draw(clip), needed)
    assert result.dtype == np.float32
    return result


def amplitude(samples, hertz):
    return 2 * abs(np.fft.rfft(samples)[hertz * len(samples) // RATE]) / len(samples)


@pytest.mark.parametrize("spec, peak", [("volume", 1), ("volume[dbfs=-16.9897]", 0.1), ("volume[dbfs=20]", 1)])
def test_volume_sets_the_peak(spec, peak):
    assert np.abs(apply(spec, tone(500, peak=0.03))).max() == pytest.approx(peak, rel=1e-5)


@pytest.mark.parametrize("delay, decay", [(20, 10), (0, 1), (7.5, 0)])
def test_reverb_is_five_comb_filters(delay, decay):
    dry = noise(0.2)
    wet = dry.astype(np.float64)
    for ratio in (17, 19, 23, 29, 31):
        spacing, comb = max(16, int(delay * 16 * ratio / 17)), dry.astype(np.float64)
        for n in range(spacing, len(comb)):
            comb[n] += 10 ** (-decay / 20) * comb[n - spacing]
        wet += comb
    expected = wet * np.abs(dry).max() / np.abs(wet).max()
    np.testing.assert_allclose(apply(f"reverb[delay={delay},decay={decay}]", dry), expected, atol=1e-5)


def test_resample_removes_only_what_the_lower_rate_cannot_hold():
    result = apply("resample[rate=7999]", tone(1000, peak=0.4) + tone(6000, peak=0.4))
    np.testing.assert_allclose(result[500:-500], tone(1000, peak=0.4)[500:-500], atol=1e-3)


def test_codec_loses_more_at_lower_bitrates_and_keeps_time():
    clean = (tone(220) + tone(1330, peak=0.2)) * np.hanning(RATE).astype(np.float32)
    coarse, fine = (np.std(apply(f"codec[bitrate={bits}]", clean) - clean) / clean.std() for bits in (6000, 96000))
    assert fine < 0.05 < coarse


@pytest.mark.parametrize("snr", [0, 20])
def test_overlay_mixes_at_the_ratio_and_loops_a_short_source(tmp_path, snr):
    source = write_set(tmp_path, "hum", [tone(3000, 0.1, peak=0.1), tone(3000, 0.2, peak=0.1)])
    mixed = apply(f"overlay[source={source},snr={snr}]", tone(410))
    assert 20 * np.log10(amplitude(mixed, 410) / amplitude(mixed, 3000)) == pytest.approx(snr, abs=0.5)
    assert np.abs(mixed).max() == pytest.approx(0.5, rel=1e-4)


def test_overlay_draws_its_layers_from_all_over_the_source(tmp_path):
    source = write_set(tmp_path, "hum", [tone(hertz, 3) for hertz in (2000, 3000, 4000)])

    def heard(layers, clip):
        mixed = apply(f"overlay[source={source},layers={layers}]", tone(400, 0.1), clip)
        return {hertz for hertz in (2000, 3000, 4000) if amplitude(mixed, hertz) > 0.02}

    assert set.union(*(heard(1, clip) for clip in range(12))) == {2000, 3000, 4000}
    assert len(heard(1, 0)) == 1 and len(heard(12, 0)) == 3


def test_a_missing_overlay_source_is_named_before_any_clip_is_read(tmp_path):
    with pytest.raises(UserError, match="(?s)--augment.*nowhere.csv"):
        Augmenter(parse_augmentations([f"overlay[source={tmp_path}/nowhere.csv]"]), 0)


@pytest.mark.parametrize(
    "spec, before, after",
    [
        ("pitch[pitch=2]", 1000, 2000),
        ("pitch[pitch=0.75]", 4000, 3000),
        ("vtlp[factor=1.25]", 1000, 1250),
        ("vtlp[factor=0.75]", 2000, 1500),
        ("vtlp[factor=0.75]", 6400, 5800),  # half way from the knee to the top, before and after
    ],
)
def test_frequencies_move(spec, before, after):
    moved = apply(spec, spectrogram(tone(before), SETTINGS))
    assert moved.shape == (49, 257)
    assert moved.mean(axis=0).argmax() * 31.25 == pytest.approx(after, abs=32)


def test_lower_pitch_empties_the_top_and_vtlp_does_not():
    assert apply("pitch[pitch=0.5]", ONES)[0].tolist() == [1] * 128 + [0] * 129
    assert apply("vtlp[factor=0.5]", ONES).all()


@pytest.mark.parametrize(
    "spec, needed, frames",
    [
        ("tempo[factor=2]", 1, 100),
        ("tempo[factor=0.5]", 1, 400),
        ("tempo[factor=1,max_time=1000]", 1, 50),
        ("tempo[factor=2]", 150, 150),
        ("tempo[max_time=1000]", 150, 150),
        ("tempo[factor=2] tempo[factor=2]", 80, 80),
        ("tempo[factor=2]", 999, 200),
        ("tempo[factor=0.25] " * 9, 1, 800),
    ],
)
def test_tempo_rescales_the_whole_clip_within_bounds(spec, needed, frames):
    ramp = ONES * np.linspace(0, 1, 200, dtype=np.float32)[:, None]
    np.testing.assert_allclose(apply(spec, ramp, needed=needed)[:, 5], np.linspace(0, 1, frames), atol=0.01)


@pytest.mark.parametrize("axis, keys, deviation", [(0, "wt=0.2", 41 * 0.2 / 4), (1, "wt=0,wf=0.2", 257 * 0.2 / 4)])
def test_warp_shifts_the_centre_by_the_stated_deviation_and_pins_the_edges(axis, keys, deviation):
    place = np.indices((41, 257), np.float32)
    shifts = np.array([apply(f"warp[{keys}]", place[axis], clip) - place[axis] for clip in range(200)])
    assert shifts[:, 20, 128].std() == pytest.approx(deviation, rel=0.15)
    assert not shifts[:, [0, -1]].any() and not shifts[:, :, [0, -1]].any()
    assert np.array_equal(apply(f"warp[{keys}]", place[1 - axis]), place[1 - axis])


@pytest.mark.parametrize(
    "spec, shape, zeroed",
    [
        ("time_mask[n=1,size=110]", (200, 257), (5, 257)),
        ("time_mask[n=1,size=110,domain=features]", (200, 26), (5, 26)),  # frames; 0.9.3 masks coefficients
        ("time_mask[n=1,size=110,domain=signal]", (16000,), (1760,)),
        ("time_mask[n=1,size=0]", (200, 257), (1, 257)),
        ("time_mask[n=1,size=99999]", (200, 257), (199, 257)),
        ("frequency_mask[n=1,size=7]", (200, 257), (200, 7)),
    ],
)
def test_a_mask_zeroes_one_block(spec, shape, zeroed):
    zeros = np.nonzero(apply(spec, np.ones(shape, np.float32)) == 0)
    assert tuple(np.ptp(along) + 1 for along in zeros) == zeroed
    assert len(zeros[0]) == np.prod(zeroed)


def test_dropout_zeroes_the_rate_and_not_the_rest():
    dropped = apply("dropout[rate=0.05]", ONES)
    assert set(dropped.flat) == {0, 1}
    assert dropped.mean() == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize("name, deviation", [("add", 0.5), ("multiply", 1.5)])
def test_gaussian_noise(name, deviation):
    noisy = apply(f"{name}[stddev=0.5]", 3 * ONES)
    assert (noisy.mean(), noisy.std()) == pytest.approx((3, deviation), rel=0.02)


def test_chances_and_ranges_are_drawn_apart():
    spec = "time_mask[p=0.5,n=1,size=220~200] frequency_mask[p=0.5,n=1,size=10~9]"
    masked = [apply(spec, ONES[:30, :30], clip) == 0 for clip in range(600)]
    sizes = np.array([(zero.all(axis=1).sum(), zero.all(axis=0).sum()) for zero in masked])
    both = sizes[sizes.all(axis=1)]
    assert len(both) / 600 == pytest.approx(0.25, abs=0.06)
    assert abs(np.corrcoef(both.T)[0, 1]) < 0.25


@pytest.mark.parametrize("spec", ["volume[dbfs=-20~10]", "add[domain=signal]"])
def test_the_seed_governs_waveform_draws(spec):
    assert np.array_equal(apply(spec, tone(500), seed=1), apply(spec, tone(500), seed=1))
    assert not np.array_equal(apply(spec, tone(500), seed=1), apply(spec, tone(500), seed=2))


def test_a_seed_gives_the_same_draws_on_every_numpy():
    assert apply("add[stddev=1~1]", ONES[:1, :3])[0].tolist() == pytest.approx([1.7476, 1.91889, 2.04256], abs=1e-5)


@st.composite
def valid_specs(draw):
    name = draw(st.sampled_from(sorted(set(KINDS) - {"overlay"})))
    keys = [f"domain={draw(st.sampled_from(['signal', 'spectrogram', 'features']))}"] * KINDS[name].takes_domain
    for label, key in KINDS[name].keys.items():
        if draw(st.booleans()):
            limit = st.sampled_from([key.low, key.high])
            number = limit | (st.integers if key.whole else st.floats)(key.low, key.high)
            keys.append(f"{label}={draw(number)}" + (f":{draw(number)}~{abs(draw(number))}" if key.ranged else ""))
    return f"{name}[{','.join(keys)}]"


@settings(max_examples=120)
@given(st.lists(valid_specs(), max_size=6), st.sampled_from([0, 1, 512, 900, 6000]), st.booleans(), st.floats(0, 1))
def test_any_valid_chain_gives_finite_features_that_are_long_enough(specs, length, silent, clock):
    augmenter, draw = Augmenter(parse_augmentations(specs), 0), Draw(0, 0, clock)
    samples = augmenter.augment_waveform(noise()[:length] * (not silent), RATE, draw)
    power = augmenter.augment("spectrogram", spectrogram(samples, SETTINGS), 50, draw, needed_rows=10)
    features = augmenter.augment("features", mfcc_from_spectrogram(power, SETTINGS), 50, draw)
    pauses = Augmenter([each for each in parse_augmentations(specs) if each.name == "pause"], 0).most_stretch()
    assert length <= len(samples) <= length * pauses + 1e-6
    frames = SETTINGS.frame_count(len(samples))
    assert min(frames, 10) <= len(features) <= frames * augmenter.most_stretch() / pauses + 1e-6
    assert np.isfinite(features).all()


@pytest.mark.parametrize("kept_samples", [0, 1 << 30], ids=["by spans", "in memory"])
@pytest.mark.parametrize("place, length", [(0, 100), (0.5, 9000), (0.125, 50_000), (0.875, 300_000)])
def test_a_noise_source_is_its_clips_in_a_loop(tmp_path, monkeypatch, kept_samples, place, length):
    monkeypatch.setattr("deepspeech_training.feeding.augment.noise._MOST_KEPT_SAMPLES", kept_samples)
    sounds = [noise(0.5, 1), noise(7.5, 2)]
    expected = np.resize(np.roll(np.concatenate(sounds), -int(place * 8 * RATE)), length)
    excerpt = NoiseSource(write_set(tmp_path, "noise", sounds)).excerpt(place, length, RATE)
    np.testing.assert_allclose(excerpt, expected, atol=1e-4)


def test_the_equalizer_is_steady_and_smooth_with_its_gain_and_ripple():
    np.testing.assert_allclose(apply("equalizer[gain=-20,ripple=0]", ONES), 0.01, rtol=1e-6)
    curves = np.array([10 * np.log10(apply("equalizer[gain=6,ripple=3]", ONES[:2], clip)) for clip in range(300)])
    np.testing.assert_array_equal(curves[:, 0], curves[:, 1])
    assert curves.mean() == pytest.approx(6, abs=0.3) and curves.std() == pytest.approx(3, rel=0.1)
    assert np.abs(np.diff(curves[:, 0, 64:])).max() < 1


def test_noise_lies_its_ratio_below_the_clip_and_leaves_silence_alone():
    added = np.array([apply("noise[snr=10]", 5 * ONES, clip) - 5 for clip in range(20)])
    np.testing.assert_allclose(added.mean(axis=(1, 2)), 0.5, rtol=0.1)
    assert added.min() >= 0 and added[..., :64].mean() > 3 * added[..., -64:].mean()
    assert not apply("noise", 0 * ONES).any()


def test_a_wobbling_tempo_keeps_the_order_and_the_length():
    ramp = np.arange(200, dtype=np.float32)[:, None] * ONES
    times = apply("tempo[factor=1,wobble=0.2]", ramp)[:, 0]
    assert len(times) == 200 and times[0] < 1 and times[-1] > 198
    assert np.diff(times).min() > 0 and 0.08 < np.log(np.diff(times)).std() < 0.3


def test_trim_cuts_only_silence_and_leaves_enough_frames():
    power = ONES * np.where((np.arange(200) >= 50) & (np.arange(200) < 170), 1, 1e-4).astype(np.float32)[:, None]
    trimmed = [apply("trim", power, clip)[:, 0] for clip in range(100)]
    assert all((levels == 1).sum() == 120 for levels in trimmed)
    assert np.mean([levels.argmax() for levels in trimmed]) == pytest.approx(25, abs=5)
    assert np.mean([levels[::-1].argmax() for levels in trimmed]) == pytest.approx(15, abs=3)
    assert min(len(apply("trim", power, clip, needed=190)) for clip in range(30)) >= 190
    assert len(apply("trim[quiet=50]", power)) == 200


CEPSTRA = (np.random.RandomState(0).normal(3, 1, (500, 26)) * np.arange(1, 27)).astype(np.float32)


def test_specaugment_flattens_spans_of_time_to_the_mean():
    masks = [apply("specaugment[spans=1,ms=100,bands=0]", CEPSTRA, clip) for clip in range(30)]
    changed = np.array([(masked != CEPSTRA).any(axis=1) for masked in masks])
    assert changed.mean() == pytest.approx(0.05, rel=0.2)
    np.testing.assert_allclose(masks[0][changed[0]] - CEPSTRA.mean(axis=0), 0, atol=1e-4)


def test_specaugment_flattens_a_band_and_spares_the_others():
    to_mel, depths = np.linalg.pinv(DCT).T, []
    for clip in range(20):
        left = (apply("specaugment[spans=0,width=12]", CEPSTRA, clip) @ to_mel).std(axis=0) / (CEPSTRA @ to_mel).std(
            axis=0
        )
        assert (left > 0.8).sum() >= 24
        depths.append(left.min())
    assert np.median(depths) < 0.25


def test_jitter_follows_each_coefficients_deviation():
    np.testing.assert_allclose(
        (apply("jitter[share=0.3]", CEPSTRA) - CEPSTRA).std(axis=0), 0.3 * np.arange(1, 27), rtol=0.15
    )


def voiced(seconds=2):
    """A spectrogram with two humps like formants, and a quiet third at each end."""
    bins = np.arange(257)
    humps = 0.001 + np.exp(-(((bins - 25) / 12) ** 2)) + 0.1 * np.exp(-(((bins - 75) / 20) ** 2))
    loudness = np.repeat([1e-6, 1, 1e-6], 50 * seconds // 3 + 1)
    return (loudness[:, None] * humps).astype(np.float32)


@pytest.mark.parametrize(
    "spec", ["vtlp[factor=1.15", "vtlp[factor=0.85", "equalizer[gain=6,ripple=0", "tempo[factor=1.3", "noise[snr=10"]
)
def test_an_effect_on_features_is_near_the_one_on_the_spectrogram(spec):
    plain = mfcc_from_spectrogram(voiced(), SETTINGS)
    exact = np.mean([mfcc_from_spectrogram(apply(f"{spec}]", voiced(), clip), SETTINGS) for clip in range(60)], axis=0)
    coarse = np.mean([apply(f"{spec},domain=features]", plain, clip) for clip in range(60)], axis=0)
    change = np.linalg.norm(exact - plain[: len(exact)])
    assert np.linalg.norm(coarse - exact) < 0.25 * change


def test_on_features_trim_cuts_only_silence_and_tempo_leaves_room_for_the_transcript():
    plain = mfcc_from_spectrogram(voiced(), SETTINGS)
    trimmed = [apply("trim[domain=features]", plain, clip) for clip in range(20)]
    assert {(each[:, 0] > plain[:, 0].mean()).sum() for each in trimmed} == {len(plain) // 3}
    assert len({len(each) for each in trimmed}) > 10
    assert len(apply("tempo[factor=9,domain=features]", plain, needed=70)) == 70
    assert Augmenter(parse_augmentations(["tempo[factor=0.5,domain=features]"]), 0).most_stretch() == 2


@pytest.mark.parametrize("level", [0, 1e-30, 1e12])
def test_effects_on_features_stay_finite_on_silence_and_on_a_roar(level):
    features = mfcc_from_spectrogram(ONES * np.float32(level), SETTINGS)
    for spec in ("noise[snr=-100", "noise[snr=200", "equalizer[gain=100,ripple=40", "vtlp[factor=2", "trim[quiet=1"):
        assert np.isfinite(apply(f"{spec},domain=features]", features)).all()
