import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepspeech_training.corpus import sdb
from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.corpus.opus import decode_opus, encode_opus, opus_round_trip
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.audio.faults import AudioError
from tests.corpus.sounds import RATE, chirp, relative_error

CODEC_DELAY = 104


def write(path, audio_type, transcripts=("één", "two"), labelled=True):
    audio = sdb.encode_audio(chirp(0.1), RATE, audio_type)
    sdb.write_sdb(str(path), [(audio, text) for text in transcripts], audio_type, labelled)
    return str(path)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("sdb") / "set.sdb"


def test_deepspeech_files_hold_the_clips_they_were_made_from(reference_data):
    originals = read_manifest(str(reference_data / "an4/test.csv"))[0].select([2, 0, 1])
    as_wav, as_opus = (read_manifest(str(reference_data / f"sdb/three_{kind}.sdb"))[0] for kind in ("wav", "opus"))
    assert list(as_wav.transcripts) == list(as_opus.transcripts) == list(originals.transcripts)
    assert as_wav[1].id == f"{reference_data}/sdb/three_wav.sdb:1"
    for original, wav, opus in zip(originals, as_wav, as_opus):
        samples = original.read(RATE)
        assert np.array_equal(wav.read(RATE), samples)
        assert np.corrcoef(opus.read(RATE)[CODEC_DELAY:], samples[:-CODEC_DELAY])[0, 1] > 0.8


def test_our_wav_file_equals_deepspeechs_to_the_byte(reference_data, tmp_path):
    theirs = reference_data / "sdb/three_wav.sdb"
    samples = [(sdb.encode_audio(clip.read(RATE), RATE, "wav"), clip.transcript) for clip in read_clips([str(theirs)])]
    sdb.write_sdb(str(tmp_path / "ours.sdb"), samples, "wav")
    assert (tmp_path / "ours.sdb").read_bytes() == theirs.read_bytes()


@pytest.mark.parametrize("bitrate", [None, 24000, 200000])
def test_opus_has_60_ms_packets_and_keeps_the_codec_delay(bitrate):
    sound = chirp(1.0)
    content = encode_opus(sound, RATE, bitrate)
    assert struct.unpack(">IIBB", content[:10]) == (2 * RATE, RATE, 1, 2)
    position, frame_counts = 10, []
    while position < len(content):
        frame_counts.append(content[position + 3] & 63 if content[position + 2] & 3 == 3 else 1)
        position += 2 + int.from_bytes(content[position : position + 2], "big")
    assert sum(frame_counts) == 17 * 3 and np.median(frame_counts) == 3
    assert relative_error(decode_opus(content, "clip").samples[CODEC_DELAY:], sound[:-CODEC_DELAY]) < 0.3
    assert "promises 1.00 s" in decode_opus(content[: len(content) // 2], "clip").truncation


@pytest.mark.parametrize("rate", [RATE, 22050])
def test_a_round_trip_loses_more_at_a_lower_bit_rate(rate):
    sound = chirp(0.5, rate)
    low, high = (relative_error(opus_round_trip(sound, rate, bitrate), sound) for bitrate in (6000, 96000))
    assert high < 0.1 and low > 1.5 * high


def test_an_unlabelled_file_is_noise_but_no_data_set(tmp_path):
    path = write(tmp_path / "noise.sdb", "opus", labelled=False)
    assert list(read_clips([path]).durations) == [0.1, 0.1]
    with pytest.raises(UserError, match="has no transcripts"):
        read_manifest(path)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = write(tmp_path / "set.sdb", "wav")
    with pytest.raises(UserError, match="Sample 1 is too large"):
        write(path, "wav", ["fine", "x" * 70000])
    assert list(read_manifest(path)[0].transcripts) == ["één", "two"]
    assert len(list(tmp_path.iterdir())) == 1


def test_a_cut_file_is_refused_and_a_huge_record_reported(scratch):
    position = read_manifest(write(scratch, "wav"))[0][0].source.position
    content = scratch.read_bytes()
    scratch.write_bytes(content[:-9])
    with pytest.raises(UserError, match=f"has {len(content) - 9} bytes of the {len(content)}"):
        read_manifest(str(scratch))
    scratch.write_bytes(content[: position - 8] + b"\xff" * 4 + content[position - 4 :])
    clips, findings = read_manifest(str(scratch))
    assert list(clips.transcripts) == ["two"]
    assert findings[0].line == 0 and "limit of 256 MB" in findings[0].reason


@given(st.lists(st.tuples(st.lists(st.integers(-32768, 32767), min_size=1), st.text()), max_size=5))
def test_what_is_written_is_read(scratch, samples):
    audio = [sdb.encode_audio(np.array(pcm) / 32768, RATE, "wav") for pcm, _ in samples]
    sdb.write_sdb(str(scratch), zip(audio, (text for _, text in samples)), "wav")
    clips, _ = read_manifest(str(scratch), read_buffer=16)
    assert [((clip.read(RATE) * 32768).tolist(), clip.transcript) for clip in clips] == samples


@given(st.integers(-40, 220), st.binary(min_size=1, max_size=8))
def test_damage_loses_no_sample_silently(scratch, position, damage):
    write(scratch, "opus")
    content = bytearray(scratch.read_bytes())
    position %= len(content)
    content[position : position + len(damage)] = damage
    scratch.write_bytes(content)
    try:
        clips, findings = read_manifest(str(scratch))
        assert len(clips) + len(findings) == 2
        assert all(len(clip.source.decode().samples) for clip in clips)
    except (UserError, AudioError) as error:
        assert str(scratch) in str(error)
