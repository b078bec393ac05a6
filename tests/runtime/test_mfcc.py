import numpy as np
import pytest
import soundfile

from deepspeech_training.runtime.features import FeatureSettings, mfcc, spectrogram


def by_tensorflow(samples, settings):
    from deepspeech_training.tf_compat import tf

    with tf.Graph().as_default(), tf.Session() as session:
        power = tf.raw_ops.AudioSpectrogram(
            input=samples[:, None],
            window_size=settings.window_samples,
            stride=settings.step_samples,
            magnitude_squared=True,
        )
        coefficients = tf.raw_ops.Mfcc(
            spectrogram=power,
            sample_rate=settings.sample_rate,
            upper_frequency_limit=settings.upper_mel_hz,
            dct_coefficient_count=26,
        )
        return session.run([power[0], coefficients[0]])


@pytest.mark.parametrize(
    "settings",
    [
        FeatureSettings(),
        FeatureSettings(upper_mel_hz=4000),
        FeatureSettings(8000, upper_mel_hz=4000),
        FeatureSettings(8000, 8, 4, 3400),  # so few bins that some filters are empty
        FeatureSettings(16000, 25, 10, 7600),
        FeatureSettings(8000, 1, 1, 4000),  # and here most are
        FeatureSettings(22050, 40, 20, 11025),
        FeatureSettings(44100, 30, 20, 22050),
        FeatureSettings(48000, upper_mel_hz=4000),
    ],
    ids=str,
)
def test_equals_tensorflows_ops(settings):
    rate = settings.sample_rate
    noise = np.random.RandomState(0).normal(0, 0.1, 3 * rate)
    tone = 0.9 * np.sin(np.arange(3 * rate + 77) * 0.3)
    samples = np.concatenate([noise, np.zeros(rate // 4), tone]).astype(np.float32)
    power, coefficients = by_tensorflow(samples, settings)
    np.testing.assert_allclose(spectrogram(samples, settings), power, rtol=1e-5, atol=1e-12)
    np.testing.assert_allclose(mfcc(samples, settings), coefficients, rtol=0, atol=5e-5)


@pytest.mark.parametrize("samples, frames", [(0, 0), (511, 0), (512, 1), (831, 1), (832, 2)])
def test_only_whole_windows_make_frames(samples, frames):
    features = mfcc(np.ones(samples, np.float32), FeatureSettings())
    assert (features.shape, features.dtype) == ((frames, 26), np.float32)


def test_reads_one_channel_of_interleaved_audio():
    stereo = np.random.RandomState(0).normal(size=(4000, 2)).astype(np.float32)
    assert np.array_equal(mfcc(stereo[:, 1], FeatureSettings()), mfcc(stereo[:, 1].copy(), FeatureSettings()))


@pytest.mark.parametrize(
    "limit, frame, expected",
    [
        (8000, 0, [-48.48391, -2.07601, 0.88590, -0.45267]),
        (8000, 50, [-18.17251, -6.19388, -3.30187, -1.30474]),
        (4000, 0, [-52.92275, -0.84418, 0.19410, -0.67547]),
        (4000, 50, [-23.49981, -7.20409, -2.36994, -0.54046]),
    ],
)
def test_gives_deepspeechs_values_for_ldc93s1(reference_data, limit, frame, expected):
    pcm, _ = soundfile.read(str(reference_data / "ldc93s1/LDC93S1.wav"), dtype="int16")
    features = mfcc(pcm.astype(np.float32) / 32767, FeatureSettings(upper_mel_hz=limit))
    assert len(features) == 145
    np.testing.assert_allclose(features[frame, :4], expected, rtol=0, atol=2e-5)
