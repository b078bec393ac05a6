"""The CTC loss and its gradient, over all of a transcript's states at once. The blank is the last class.

A transcript's states are its labels with a blank before, between and after them. A row of states has two more on
either side, which are never reached, so that every state has neighbours to read.
"""

from typing import Tuple

import numpy as np
from scipy.special import softmax

from deepspeech_training.backends.native import entry
from deepspeech_training.backends.native.threads import begin_part, end_part, run_threads
from deepspeech_training.backends.native.vectors import (
    LANES,
    aligned,
    aligned_zeros,
    exp,
    filled,
    load,
    log_sum_exp,
    store,
    total,
)
from deepspeech_training.runtime.base.jit import inner

_NEVER = -1e30  # the logarithm of 0, finite so that differences are too
_MARGIN = 2
_CELLS_PER_THREAD = 100_000


@inner
def _softmax(logits: np.ndarray, probabilities: np.ndarray) -> float:
    """Gives what the logits exceed the logarithms of the probabilities by."""
    most = logits[0]
    for value in logits:
        most = max(most, value)
    sums = filled(0)
    for start in range(0, len(logits), LANES):
        store(probabilities, (start,), exp(load(logits, (start,)) - most))
        sums += load(probabilities, (start,))
    divisor = total(sums)
    for start in range(0, len(logits), LANES):
        store(probabilities, (start,), load(probabilities, (start,)) / divisor)
    return most + np.log(np.float64(divisor))


@inner
def _spread(row: np.ndarray, skips: np.ndarray, direction: int, result: np.ndarray) -> None:
    """Each state's sum over itself and the states that lie one or, if allowed, two places in that direction."""
    for state in range(_MARGIN, len(result), LANES):
        skipped = load(row, (state + 2 * direction,)) + load(skips, (state + 1 + direction,))
        store(result, (state,), log_sum_exp(load(row, (state,)), load(row, (state + direction,)), skipped))


@inner
def _emit(row: np.ndarray, logits: np.ndarray, excess: float, classes: np.ndarray) -> None:
    for state in range(_MARGIN, len(classes)):
        row[np.uintp(state)] += logits[np.uintp(classes[np.uintp(state)])] - excess


@inner
def _subtract_posteriors(
    before: np.ndarray,
    after: np.ndarray,
    likelihood: float,
    classes: np.ndarray,
    posteriors: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """From a frame's probabilities, which makes its gradient."""
    posteriors = posteriors[: len(classes)]
    sums = filled(0)
    for state in range(_MARGIN, len(classes), LANES):
        store(posteriors, (state,), exp(load(before, (state,)) + load(after, (state,)) - likelihood))
        sums += load(posteriors, (state,))
    scale = np.float32(1) / total(sums)  # 1, but for the rounding that a long clip gathers
    of_blanks = np.float32(1)
    for state in range(_MARGIN + 1, len(classes), 2):
        share = posteriors[np.uintp(state)] * scale
        gradient[np.uintp(classes[np.uintp(state)])] -= share
        of_blanks -= share
    gradient[-1] -= of_blanks


@entry
def _losses(
    board: np.ndarray,
    thread: int,
    steps: int,
    logits: np.ndarray,
    lengths: np.ndarray,
    label_lengths: np.ndarray,
    all_classes: np.ndarray,
    all_skips: np.ndarray,
    rows: np.ndarray,
    excesses: np.ndarray,
    losses: np.ndarray,
    gradient: np.ndarray,
    goes_back: bool,
) -> None:
    while True:
        step, part = begin_part(board, thread, steps)
        if step < 0:
            return
        # The last three rows are the backward pass's. Row t + 1 of the others is the forward pass's for frame t, or
        # without a gradient, two rows alternate.
        before, excess = rows[part], excesses[part]
        after, emitted, posteriors = before[-1], before[-2], before[-3]
        kept = len(before) - 3
        for clip in range(part, len(lengths), len(board) - 1):
            frames, end = lengths[clip], _MARGIN + 2 * label_lengths[clip] + 1
            classes, skips = all_classes[clip, :end], all_skips[clip]
            before[: min(frames + 1, kept), :_MARGIN] = _NEVER
            for row in (before[0], after, emitted):
                row[:] = _NEVER
            before[0, _MARGIN] = emitted[end - 1] = 0
            for time in range(frames):
                row = before[(time + 1) % kept]
                excess[time] = _softmax(logits[time, clip], gradient[time if goes_back else 0, clip])
                _spread(before[time % kept], skips, -1, row[:end])
                _emit(row, logits[time, clip], excess[time], classes)
            row = before[frames % kept]
            likelihood = np.logaddexp(np.float64(row[end - 1]), np.float64(row[end - 2]))
            losses[clip] = np.inf if likelihood < _NEVER / 2 else -likelihood
            if not goes_back:
                continue
            for time in range(frames - 1, -1, -1):
                _spread(emitted, skips, 1, after[:end])
                _subtract_posteriors(before[time + 1], after, likelihood, classes, posteriors, gradient[time, clip])
                _emit(after, logits[time, clip], excess[time], classes)
                after, emitted = emitted, after
        end_part(board)


def _run(
    logits: np.ndarray,
    lengths: np.ndarray,
    labels: np.ndarray,
    label_lengths: np.ndarray,
    threads: int,
    goes_back: bool,
) -> Tuple[np.ndarray, np.ndarray]:
    frames, clips, class_count = logits.shape
    if labels.size and not 0 <= labels.min() <= labels.max() < class_count:
        raise ValueError("A label is not one of the model's classes.")
    width = 2 * (labels.shape[1] + _MARGIN) + 1 + LANES
    classes = np.full((clips, width), class_count - 1, np.int32)
    classes[:, _MARGIN + 1 : _MARGIN + 1 + 2 * labels.shape[1] : 2] = labels
    # A state may be entered from two before, unless both are blanks or the same label.
    skips = np.where(classes == np.roll(classes, 2, axis=1), _NEVER, 0).astype(np.float32)
    threads = max(1, min(threads, clips, frames * clips * width // _CELLS_PER_THREAD))
    kept_frames = frames if goes_back else 1
    scratch = aligned_zeros((threads, kept_frames + 4, width)), aligned((threads, frames))
    results = aligned((clips,)), aligned_zeros((kept_frames, clips, class_count))
    run_threads(_losses, threads, 1, logits, lengths, label_lengths, classes, skips, *scratch, *results, goes_back)
    return results


def losses_and_gradient(
    logits: np.ndarray, lengths: np.ndarray, labels: np.ndarray, label_lengths: np.ndarray, threads: int
) -> Tuple[np.ndarray, np.ndarray]:
    """Each clip's loss, infinite if its transcript does not fit, and the gradient of the [time, clip, class] logits."""
    return _run(logits, lengths, labels, label_lengths, threads, goes_back=True)


def annealed_gradient(
    logits: np.ndarray, lengths: np.ndarray, labels: np.ndarray, label_lengths: np.ndarray, trust: float
) -> np.ndarray:
    """CTC's gradient is the network's probabilities less those of the alignment that they imply.

    Here the alignment follows `trust` times the logits. At 0 it spreads the labels evenly, and at 1 it is CTC's own.
    """
    damped = logits * np.float32(trust)
    alignment = softmax(damped, 2) - losses_and_gradient(damped, lengths, labels, label_lengths, 1)[1]
    is_real = np.arange(len(logits))[:, None] < lengths
    return (softmax(logits, 2) - alignment) * is_real[:, :, None]


@entry
def _add_confidence_penalty(
    logits: np.ndarray, lengths: np.ndarray, weight: float, probabilities: np.ndarray, gradient: np.ndarray
) -> None:
    for clip in range(len(lengths)):
        for time in range(lengths[clip]):
            frame = logits[time, clip]
            _softmax(frame, probabilities)
            mean = np.float32(0)
            for label in range(len(frame)):
                mean += probabilities[label] * frame[label]
            for label in range(len(frame)):
                gradient[time, clip, label] += np.float32(weight) * probabilities[label] * (frame[label] - mean)


def add_confidence_penalty(logits: np.ndarray, lengths: np.ndarray, weight: float, gradient: np.ndarray) -> None:
    """Add the gradient of `weight` times the negative entropy of each real frame."""
    _add_confidence_penalty(logits, lengths, float(weight), np.empty(logits.shape[2], np.float32), gradient)


def losses_alone(
    logits: np.ndarray, lengths: np.ndarray, labels: np.ndarray, label_lengths: np.ndarray, threads: int
) -> np.ndarray:
    """The same losses, in memory that does not grow with frames times labels."""
    return _run(logits, lengths, labels, label_lengths, threads, goes_back=False)[0]
