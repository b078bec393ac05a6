from dataclasses import replace

import numpy as np
import pytest

from deepspeech_training.backends import compute
from deepspeech_training.backends.tensorflow import ctc
from deepspeech_training.tf_compat import HAS_CUDNN_CTC, tf
from tests.backends import cudnn_double


@pytest.mark.parametrize("longest", [ctc.CUDNN_MOST_LABELS, ctc.CUDNN_MOST_LABELS + 1])
def test_blank_first_equals_the_cpu_loss_and_long_transcripts_avoid_cudnn(monkeypatch, longest):
    monkeypatch.setattr(ctc, "run_cudnn_ctc", cudnn_double.run_cudnn_ctc)
    found, expected = (ctc.probe_ctc(kernel, "/cpu:0", None, longest) for kernel in ("cudnn", "tensorflow"))
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-5)
    np.testing.assert_allclose(found[1], expected[1], atol=1e-3)
    assert np.array_equal(found[1], ctc.probe_ctc("compiled", "/cpu:0", None, longest)[1]) == (
        longest > ctc.CUDNN_MOST_LABELS
    )


@pytest.mark.parametrize("kernel", ["cudnn", "compiled", "tensorflow"])
def test_the_gradient_is_zero_past_a_clips_end(monkeypatch, kernel):
    monkeypatch.setattr(ctc, "run_cudnn_ctc", cudnn_double.run_cudnn_ctc)
    _, gradient = ctc.probe_ctc(kernel, "/cpu:0", None, 20)
    assert gradient.shape == (40, 4, 6) and np.abs(gradient).sum(axis=2).astype(bool).sum(axis=0).tolist() == [
        9,
        40,
        1,
        30,
    ]


@pytest.mark.parametrize("frames, loss", [(1, np.inf), (2, 200 + np.log(4))])
def test_a_transcript_that_is_too_long_or_all_but_impossible_has_its_true_loss(monkeypatch, frames, loss):
    monkeypatch.setattr(ctc, "run_cudnn_ctc", cudnn_double.run_cudnn_ctc)
    with tf.Graph().as_default(), tf.Session() as session:
        logits = tf.constant([[[0.0, -200, 0]]] * frames)
        labels = tf.constant([frames]), tf.constant([[0, 1]]), tf.constant([2])
        assert session.run(ctc.ctc_losses(logits, *labels, "cudnn")) == pytest.approx([loss])


@pytest.mark.parametrize("left_over", [0.5, np.nan])
def test_anything_left_past_a_clips_end_is_a_fault(monkeypatch, left_over):
    def uncleared(logits, lengths, labels, label_lengths, threads):
        is_past = 1 - tf.transpose(tf.sequence_mask(lengths, dtype=tf.float32))[:, :, None]
        spoilt = tf.custom_gradient(lambda x: (x + 0, lambda d: tf.where_v2(is_past > 0, left_over, d)))(logits)
        return ctc.ctc_losses(spoilt, lengths, labels, label_lengths)

    monkeypatch.setattr(ctc, "_cudnn_losses", uncleared)
    assert "gradients on /cpu:0" in ctc.cudnn_ctc_fault("/cpu:0", None)


def test_a_gradient_that_disagrees_is_a_fault(monkeypatch):
    def doubled(**arguments):
        losses, gradient = cudnn_double.run_cudnn_ctc(**arguments)
        return losses, 2 * gradient

    monkeypatch.setattr(ctc, "run_cudnn_ctc", cudnn_double.run_cudnn_ctc)
    assert ctc.cudnn_ctc_fault("/cpu:0", None) == ""
    monkeypatch.setattr(ctc, "run_cudnn_ctc", doubled)
    assert "gradients on /cpu:0 differ" in ctc.cudnn_ctc_fault("/cpu:0", None)


@pytest.mark.skipif(not HAS_CUDNN_CTC, reason="TensorFlow 1.15 has no CTCLossV2")
def test_a_loss_that_cannot_run_falls_back_to_the_cpu(monkeypatch, caplog):
    plan = compute.plan_compute
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(compute, "plan_compute", lambda *arguments: replace(plan(*arguments), ctc_kernel="cudnn"))
    assert compute.choose_compute(compute.ComputeSettings()).ctc_kernel == "compiled"
    assert "cannot run on /cpu:0" in caplog.text and "CTCLossV2" in caplog.text
