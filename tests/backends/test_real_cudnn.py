"""Our packing and our CTC against cuDNN itself, through PyTorch, which lays its weights out as cuDNN tells it to.

Needs PyTorch and an NVIDIA card, but no TensorFlow.
"""

import numpy as np
import pytest

from deepspeech_training.backends import cudnn_layout
from deepspeech_training.backends.native.ctc import losses_and_gradient

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

LENGTHS = [3, 7, 1, 5]


def canonical_lstm(inputs, kernel, bias):
    output = cell = inputs.new_zeros(inputs.shape[1], bias.numel() // 4)
    outputs = []
    for time, frame in enumerate(inputs):
        i, c, f, o = (torch.cat([frame, output], 1) @ kernel + bias).chunk(4, 1)
        cell = f.sigmoid() * cell + i.sigmoid() * c.tanh()
        output = o.sigmoid() * cell.tanh()
        outputs.append(output * (torch.tensor(LENGTHS) > time)[:, None])
    return torch.stack(outputs)


def cudnn_lstm(inputs, buffer, output_gradient, dtype):
    """Outputs, the inputs' gradient and the buffer's, with `buffer` copied whole into cuDNN's own weight space."""
    width = inputs.shape[-1]
    lstm = torch.nn.LSTM(width, width).to("cuda", dtype)
    lstm.flatten_parameters()
    space = torch.empty(0, device="cuda", dtype=dtype).set_(lstm.weight_ih_l0.untyped_storage())
    assert space.numel() == buffer.size
    space.copy_(torch.tensor(buffer))
    inputs = torch.tensor(inputs, device="cuda", dtype=dtype, requires_grad=True)
    packed = lstm(torch.nn.utils.rnn.pack_padded_sequence(inputs, LENGTHS, enforce_sorted=False))[0]
    assert "Cudnn" in type(packed.data.grad_fn).__name__
    outputs = torch.nn.utils.rnn.pad_packed_sequence(packed)[0]
    outputs.backward(torch.tensor(output_gradient, device="cuda", dtype=dtype))
    in_place = sorted(lstm.parameters(), key=lambda parameter: parameter.storage_offset())
    buffer_gradient = torch.cat([parameter.grad.flatten() for parameter in in_place])
    return [tensor.detach().double().cpu().numpy() for tensor in (outputs, inputs.grad, buffer_gradient)]


@pytest.mark.parametrize("width", [16, 33, 100, 2048])
@pytest.mark.parametrize("dtype, tolerance", [("float32", 2e-3), ("float16", 1e-2)])
def test_cudnn_computes_the_canonical_lstm_from_our_buffer(width, dtype, tolerance):
    random = np.random.RandomState(width)
    inputs, output_gradient = random.normal(size=(2, max(LENGTHS), len(LENGTHS), width))
    kernel, bias = random.normal(0, width**-0.5, (2 * width, 4 * width)), random.normal(size=4 * width)
    leaves = [torch.tensor(value, requires_grad=True) for value in (inputs, kernel, bias)]
    expected = canonical_lstm(*leaves)
    expected.backward(torch.tensor(output_gradient))

    buffer = cudnn_layout.pack(kernel, bias)
    outputs, d_inputs, d_buffer = cudnn_lstm(inputs, buffer, output_gradient, getattr(torch, dtype))

    found = [outputs, d_inputs, *cudnn_layout.unpack_adam_slot(d_buffer, width)]
    for ours, reference in zip(found, [expected.detach(), *(leaf.grad for leaf in leaves)]):
        assert np.abs(ours - reference.numpy()).max() < tolerance * reference.abs().max().item()


def cudnn_ctc(logits, lengths, labels, label_lengths):
    """With the blank moved to the front and back again, as backends/tensorflow/ctc.py does it.

    PyTorch's public loss leaves cuDNN aside unless all clips are equally long, so this calls the op beneath it.
    """
    values = np.concatenate([own[:count] + 1 for own, count in zip(labels, label_lengths)])
    blank_first = torch.tensor(np.roll(logits, 1, 2), device="cuda")
    arguments = blank_first, torch.tensor(values), lengths.tolist(), label_lengths.tolist()
    losses, gradient = torch._cudnn_ctc_loss(*arguments, blank=0, deterministic=True, zero_infinity=False)
    return losses.cpu().numpy(), np.roll(gradient.cpu().numpy(), -1, 2)


@pytest.mark.parametrize("classes", [3, 29, 256])
@pytest.mark.parametrize("longest", [1, 40, 255])
@pytest.mark.parametrize("sharpness", [1, 8])
def test_cudnn_gives_our_ctc_losses_and_gradient(classes, longest, sharpness):
    random = np.random.RandomState(classes)
    lengths = np.array([9, 2 * longest, 1, 2 * longest + 31], np.int32)
    label_lengths = np.array([min(4, longest), longest, 1, longest], np.int32)
    logits = random.normal(0, sharpness, (lengths.max(), len(lengths), classes)).astype(np.float32)
    labels = random.randint(classes - 1, size=(len(lengths), longest)).astype(np.int32)

    losses, gradient = cudnn_ctc(logits, lengths, labels, label_lengths)

    our_losses, our_gradient = losses_and_gradient(logits, lengths, labels, label_lengths, threads=1)
    is_running = np.arange(len(logits))[:, None] < lengths
    np.testing.assert_allclose(losses, our_losses, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(gradient[is_running], our_gradient[is_running], atol=0.01)


@pytest.mark.parametrize("frames, loss", [(1, 0), (2, np.inf)])
def test_cudnn_has_no_true_loss_for_a_transcript_that_is_too_long_or_all_but_impossible(frames, loss):
    logits = np.array([[[0, -200, 0]]] * frames, np.float32)
    losses, _ = cudnn_ctc(logits, np.array([frames]), np.array([[0, 1]], np.int32), np.array([2]))
    assert losses.tolist() == [loss]
