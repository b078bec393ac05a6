"""Decoding real speech: DeepSpeech 0.9.3's model of AN4, on AN4's test set."""

import numpy as np
import pytest

from deepspeech_training.backends.compute import ComputeSettings, choose_compute
from deepspeech_training.backends.tensorflow.model import TensorFlowModel
from deepspeech_training.checkpoints.load import load_model
from deepspeech_training.cli.main import main
from deepspeech_training.corpus.prepare import prepare_test_set
from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.evaluation.evaluation import run_network
from deepspeech_training.evaluation.results import ErrorCounts, count_errors
from deepspeech_training.io.progress import Progress
from tests.runtime.decoding.helpers import decoder_for


@pytest.fixture(scope="module")
def an4(reference_data, tmp_path_factory):
    """The clips, their probabilities, and a scorer of the training text."""
    folder, model = tmp_path_factory.mktemp("an4"), load_model(str(reference_data / "checkpoints/an4_weights_only"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        manifest = str(reference_data / "an4/test.csv")
        clips, _ = prepare_test_set(manifest, model.spec.alphabet, model.spec.framing, CheckSettings())
    with TensorFlowModel(model, choose_compute(ComputeSettings())) as network, Progress("", 1, False) as progress:
        clips, probabilities, _ = zip(*run_network(network, clips, 16, progress))
    assert main(["scorer", "--text", str(reference_data / "an4/train.csv"), "--output", str(folder / "3.scorer")]) == 0
    return clips, probabilities, folder / "3.scorer"


def word_errors(clips, texts):
    return sum(map(count_errors, (clip.transcript for clip in clips), texts), ErrorCounts()).word_distance


def test_word_errors_are_upstreams_without_a_scorer_and_with_one_built_here(an4):
    clips, probabilities, scorer = an4
    # Of 773 words: 29.88% and 19.53%.
    assert word_errors(clips, decoder_for(beam_width=100).decode_batch(probabilities)) == 231
    assert word_errors(clips, decoder_for(scorer, beam_width=1024).decode_batch(probabilities)) <= 151


@pytest.mark.parametrize("scorer, width", [("none", 16), ("built", 128), ("released", 64)])
def test_transcripts_equal_ds_ctcdecoders(an4, reference_data, scorer, width):
    pytest.importorskip("ds_ctcdecoder")
    clips, probabilities, built = an4
    path = {"none": "", "built": built, "released": reference_data / "scorers/pruned_lm.scorer"}[scorer]
    ours, theirs = (
        decoder_for(path, decoder=name, beam_width=width).decode_batch(probabilities)
        for name in ("builtin", "ds_ctcdecoder")
    )
    assert np.mean(np.array(ours) == np.array(theirs)) >= 0.98
    assert word_errors(clips, ours) <= word_errors(clips, theirs)


def test_the_deepspeech_client_gains_from_a_scorer_built_here(an4, reference_data, tmp_path):
    deepspeech = pytest.importorskip("deepspeech")
    clips, _, scorer = an4
    checkpoint = reference_data / "checkpoints/an4_weights_only"
    assert main(["train", "--load_checkpoint_dir", str(checkpoint), "--export_dir", str(tmp_path)]) == 0
    client, clips = deepspeech.Model(str(tmp_path / "output_graph.pb")), clips[::4]
    client.setBeamWidth(32)
    audio = [np.round(clip.read(16000) * 32768).astype(np.int16) for clip in clips]
    alone = word_errors(clips, map(client.stt, audio))
    client.enableExternalScorer(str(scorer))
    assert word_errors(clips, map(client.stt, audio)) < 0.8 * alone
