"""Stands in for cuDNN's ops where there is no GPU, by their documented equations."""

import numpy as np

from deepspeech_training.corpus.clips import frames_needed
from deepspeech_training.tf_compat import tf


def run_cudnn(padded, lengths, zero_state, buffer):
    width = int(zero_state.shape[2])
    w, r, b_w, b_r = tf.split(buffer, [4 * width * width, 4 * width * width, 4 * width, 4 * width])
    w, r = (tf.unstack(tf.reshape(matrices, [4, width, width])) for matrices in (w, r))
    b_w, b_r = tf.split(b_w, 4), tf.split(b_r, 4)

    def step(state, x):
        h, c = state
        i, f, candidate, o = (
            tf.matmul(x, w[gate], transpose_b=True) + tf.matmul(h, r[gate], transpose_b=True) + b_w[gate] + b_r[gate]
            for gate in range(4)
        )
        c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(candidate)
        return tf.sigmoid(o) * tf.tanh(c), c

    outputs, _ = tf.scan(step, padded, (zero_state[0], zero_state[0]))
    running = tf.transpose(tf.sequence_mask(lengths, tf.shape(padded)[0], padded.dtype))
    return outputs * running[:, :, None]


def _clip_ctc(logits, labels):
    """Forward and backward sums with class 0 as the blank, and with the faults that test_real_cudnn.py finds."""
    assert 0 < len(labels) < 256 and labels.min() > 0
    if len(logits) < frames_needed(labels):
        return 0, 0
    logs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    logs[logs < np.log(np.finfo(np.float32).tiny)] = -np.inf
    states = np.insert(labels, range(len(labels) + 1), 0)

    def forward(logs, states):
        sums = np.full((len(logs), len(states) + 2), -np.inf)
        sums[0, 2:4] = logs[0, states[:2]]
        may_skip = states != np.append([0, 0], states[:-2])
        for time in range(1, len(logs)):
            before = sums[time - 1]
            ways = [before[2:], before[1:-1], np.where(may_skip, before[:-2], -np.inf)]
            sums[time, 2:] = np.logaddexp.reduce(ways) + logs[time, states]
        return sums[:, 2:]

    through = forward(logs, states) + forward(logs[::-1], states[::-1])[::-1, ::-1] - np.nan_to_num(logs[:, states])
    total = np.logaddexp.reduce(through[0])
    if np.isinf(total):
        return np.inf, 0
    return -total, np.exp(logs) - np.exp(through - total) @ np.eye(logs.shape[1])[states]


def run_cudnn_ctc(inputs, labels_indices, labels_values, sequence_length):
    """Past a clip's end, cuDNN leaves whatever the memory held. Here that is NaN."""

    def compute(logits, places, labels, lengths):
        losses, gradient = np.zeros(len(lengths), np.float32), np.full_like(logits, np.nan)
        for clip, length in enumerate(lengths):
            own = logits[:length, clip].astype(float), labels[places[:, 0] == clip]
            losses[clip], gradient[:length, clip] = _clip_ctc(*own)
        return losses, gradient

    arguments = [inputs, labels_indices, labels_values, sequence_length]
    losses, gradient = tf.py_func(compute, arguments, [tf.float32, tf.float32])
    return tf.reshape(losses, [-1]), tf.reshape(gradient, tf.shape(inputs))
