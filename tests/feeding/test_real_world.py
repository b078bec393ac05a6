"""Made-up voices, rooms, noise and channels, each by a measurement of what it gives."""

import numpy as np
import pytest
import scipy.signal
import soundfile

from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.errors import UserError
from deepspeech_training.feeding.augment import Augmenter, Draw, parse_augmentations, sounds, voices
from deepspeech_training.feeding.augment.surroundings import convolved, level
from tests.feeding.clips import RATE, noise, tone, write_set
from tests.feeding.test_effects import amplitude, apply
from tests.trainer import ROOT, command

EFFECTS = ["voice", "pause", "room", "background", "babble", "microphone", "compressor", "telephone", "lossy"]
EFFECTS += ["trim[domain=sample]"]


def decibels(ratio):
    return 20 * np.log10(ratio)


def vowel(pitch, formant=1500, rate=RATE):
    pulses = np.diff(np.floor(np.arange(rate + 1) * pitch / rate))
    sound = scipy.signal.lfilter(*scipy.signal.iirpeak(formant, 8, rate), pulses)
    low = scipy.signal.lfilter(*scipy.signal.iirpeak(450, 4, rate), pulses)
    return (sound + low).astype(np.float32)


def pitch_of(samples):
    """By the first high peak of the plain autocorrelation."""
    correlation = scipy.signal.correlate(samples, samples)[len(samples) - 1 :][: RATE // 60]
    return RATE / (30 + np.flatnonzero(correlation[30:] > 0.8 * correlation[30:].max())[0])


def formant_of(samples):
    hertz, power = scipy.signal.welch(samples, RATE, nperseg=2048)
    around = (hertz > 1000) & (hertz < 2400)
    return (hertz * power**2)[around].sum() / (power**2)[around].sum()


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("pitch", [75, 130, 250, 400])
def test_pitch_is_found_at_any_rate(pitch, rate):
    periods = voices.pitch_periods(vowel(pitch, 900, rate), rate)
    assert np.median(rate / periods[5:-5]) == pytest.approx(pitch, rel=0.02)


@pytest.mark.parametrize("own, pitch", [(110, 220), (110, 290), (210, 100)])
def test_a_voice_moves_its_pitch_and_formants_together_and_keeps_its_timing(own, pitch):
    spoken = np.concatenate([np.zeros(4000, np.float32), vowel(own), np.zeros(8000, np.float32)])
    changed = apply(f"voice[pitch={pitch},formants=1,intonation=1]", spoken)
    assert pitch_of(changed[6000:18000]) == pytest.approx(pitch, rel=0.03)
    assert formant_of(changed) == pytest.approx(1500 * (pitch / own) ** 0.27, rel=0.05)
    sounding = np.flatnonzero(np.abs(changed) > 0.1 * changed.max())
    assert len(changed) == len(spoken)
    assert [sounding[0], sounding[-1]] == pytest.approx([4000, 20000], abs=400)


@pytest.mark.parametrize("rt60, direct", [(0.3, 6), (0.9, -9)])
def test_a_room_has_its_reverberation_time_and_direct_sound(rt60, direct):
    click = np.eye(1, 2 * RATE, dtype=np.float32)[0]
    responses = [apply(f"room[rt60={rt60},direct={direct}]", click, clip) for clip in range(8)]
    for response in responses:
        assert decibels(response[0] / np.linalg.norm(response[1:])) == pytest.approx(direct, abs=0.1)
        assert level(response) == pytest.approx(level(click), rel=1e-3)
    # High frequencies die sooner, so the time is that of the low ones.
    low = scipy.signal.lfilter(*scipy.signal.butter(4, 400, fs=RATE), np.array(responses)[:, 1:])
    early, late = (level(low[:, int(share * rt60 * RATE) :][:, :800].ravel()) for share in (0.25, 0.5))
    assert decibels(early / late) == pytest.approx(15, abs=3)


@pytest.mark.parametrize("length, taps", [(1, 5), (999, 100), (1000, 100), (50, 3000)])
def test_the_convolution_in_blocks_is_numpys(length, taps):
    samples, response = np.random.RandomState(0).normal(size=(2, 3000)).astype(np.float32)
    expected = np.convolve(samples[:length], response[:taps])[:length]
    np.testing.assert_allclose(convolved(samples[:length], response[:taps]), expected, atol=1e-4)


def test_a_folder_gives_its_rooms_and_its_noise(tmp_path):
    (tmp_path / "rooms/upstairs").mkdir(parents=True)
    (tmp_path / "noise").mkdir()
    echo = np.zeros(8000)
    echo[[3000, 4600]] = 0.8, 0.4
    soundfile.write(tmp_path / "rooms/upstairs/Hall.WAV", echo, RATE)
    (tmp_path / "rooms/._Hall.wav").write_bytes(b"a Mac left this")
    (tmp_path / "rooms/notes.txt").write_text("the hall")
    soundfile.write(tmp_path / "noise/hum.flac", tone(3000), RATE)
    heard = apply(f"room[source={tmp_path}/rooms]", np.eye(1, RATE, dtype=np.float32)[0])
    assert list(np.flatnonzero(heard > 0.1)) == [32, 1632]
    mixed = apply(f"background[source={tmp_path}/noise,snr=12,layers=1]", tone(400))
    assert decibels(amplitude(mixed, 400) / amplitude(mixed, 3000)) == pytest.approx(12, abs=0.2)


def test_a_folder_without_audio_is_refused(tmp_path):
    with pytest.raises(UserError, match="has no audio that can be read"):
        Augmenter(parse_augmentations([f"room[source={tmp_path}]"]), 0)


def test_made_up_noise_has_its_ratio_and_differs_with_the_clip_and_the_seed():
    speech = tone(400)
    added = [apply("background[snr=7]", speech, clip, seed) - speech for clip, seed in [(0, 1), (1, 1), (0, 2)]]
    assert [decibels(level(speech) / level(each)) for each in added] == pytest.approx([7] * 3, abs=0.01)
    assert np.abs(np.corrcoef(added) - np.eye(3)).max() < 0.5


@pytest.mark.parametrize("rate", [1000, 8000, 48000, 384000])
def test_every_kind_of_sound_can_be_made_at_any_rate(rate):
    for number in range(11):
        assert sounds.made_up_sound(0, number, rate).std() == pytest.approx(1, rel=1e-3)


def test_babble_is_other_clips_of_the_set(tmp_path):
    clips = read_clips([str(write_set(tmp_path, "set", [tone(hertz) for hertz in (2000, 3000)]))])
    augmenter = Augmenter(parse_augmentations(["babble[snr=10,voices=9]"]), 0, clips=clips)
    mixed = augmenter.augment_waveform(tone(400), RATE, Draw(0))
    others = amplitude(mixed, 2000), amplitude(mixed, 3000)
    assert min(others) > 0.01
    assert decibels(amplitude(mixed, 400) / np.hypot(*others)) == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("filled", [0, 1])
def test_a_pause_leaves_the_speech_whole(filled):
    speech = noise(1)
    paused = apply(f"pause[share=0.5,filled={filled}]", speech, clip=1)
    start = int(scipy.signal.correlate(paused, speech, "valid").argmax())
    assert len(paused) == 1.5 * RATE
    assert np.array_equal(paused[start : start + RATE], speech)
    assert np.delete(paused, np.arange(start, start + RATE)).any() == filled
    assert Augmenter(parse_augmentations(["pause[share=0.5~0.25]"]), 0).most_stretch() == 1.75


def test_trimming_the_waveform_can_leave_no_silence_but_leaves_room_for_the_transcript():
    clip = np.pad(tone(400), 6400)
    assert np.array_equal(apply("trim[least=1,domain=sample]", clip), tone(400))
    assert len(apply("trim[least=1,domain=sample]", clip, needed=RATE + 1)) == len(clip)


def test_a_microphone_has_its_bass_and_its_treble():
    heard = apply("microphone[low=300,treble=-18,ripple=0]", tone(75) + tone(700) + tone(7800))
    bass, treble = (decibels(amplitude(heard, hertz) / amplitude(heard, 700)) for hertz in (75, 7800))
    assert (bass, treble) == pytest.approx((-24, -18), abs=1.5)


def test_a_compressor_narrows_the_range_by_its_ratio():
    heard = apply("compressor[ratio=4,depth=40]", np.concatenate([tone(500, peak=0.05), tone(500, peak=0.5)]))
    assert decibels(level(heard[-8000:]) / level(heard[:8000])) == pytest.approx(5, abs=0.2)


def test_a_telephone_keeps_only_its_band():
    heard = apply(
        "telephone[low=300,high=3400,bits=8]", tone(100, peak=0.3) + tone(1000, peak=0.3) + tone(5000, peak=0.3)
    )
    assert amplitude(heard, 1000) == pytest.approx(0.3, rel=0.02)
    assert amplitude(heard, 100) < 0.01 and amplitude(heard, 5000) < 1e-4


@pytest.mark.parametrize("snr", [10, 30, 90])
def test_a_lossy_codec_leaves_noise_at_its_ratio(snr):
    clean = noise(1)
    assert decibels(level(clean) / level(apply(f"lossy[snr={snr},depth=200]", clean) - clean)) == pytest.approx(
        snr, abs=1
    )


@pytest.mark.parametrize("spec", EFFECTS)
def test_odd_clips_at_any_rate_stay_finite_and_repeat(spec):
    augmenter = Augmenter(parse_augmentations([spec]), 0)
    random = np.random.RandomState(0)
    for clip, rate in enumerate([1000, 8000, 11025, 16000, 48000]):
        for samples in (np.zeros(900), np.ones(1), np.ones(7000), np.sin(np.arange(333) / 5), random.normal(size=5001)):
            first, second = (augmenter.augment_waveform(samples.astype(np.float32), rate, Draw(clip)) for _ in range(2))
            assert first.dtype == np.float32 and len(first) and np.isfinite(first).all()
            assert np.array_equal(first, second)


def test_convert_renders_each_effect_of_the_recipes(tmp_path):
    flags = (line for path in (ROOT / "recipes").iterdir() for line in path.read_text("utf-8").splitlines())
    specs = {line.partition("=")[2] for line in flags if line.startswith("--augment")}
    # One of each name, which always applies.
    by_name = {each.name: each.domain for each in parse_augmentations(specs) if each.domain in ("sample", "signal")}
    assert by_name.keys() >= {spec.partition("[")[0] for spec in EFFECTS}
    source = write_set(tmp_path, "set", [np.pad(vowel(120), 4000), vowel(200)], ["a", "o"])
    command("convert", source, tmp_path / "plain.csv")
    plain = soundfile.read(tmp_path / "plain/sample00000001.wav")[0]
    for number, spec in enumerate([*EFFECTS, "vtlp[factor=1.2,domain=features]"]):
        assert "no effect" not in command("convert", source, tmp_path / f"{number}.csv", "--augment", spec)
        assert not np.array_equal(soundfile.read(tmp_path / f"{number}/sample00000001.wav")[0], plain), spec
