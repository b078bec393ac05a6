"""A pretrained encoder that transformers has loaded, written out as an ONNX graph from samples to rows.

Tracing it would be shorter, but transformers prepares its spectrograms outside the model, pads Whisper's audio to 30
seconds, and keeps many weights in convolutions, which ONNX Runtime multiplies at a quarter of the speed of 8-bit
matrices. The tests compare every kind with transformers' own forward pass. Rows are [frames, width].
"""

from abc import ABC, abstractmethod
from typing import Any, Dict, NamedTuple, Optional, Sequence, Tuple, Type

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper

from deepspeech_training.backends.onnx import OnnxOps, empty_model, float_tensor
from deepspeech_training.backends.onnx_encoder import PRODUCT_IN_BYTES
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.encoder import ROWS, SAMPLES
from deepspeech_training.runtime.features import periodic_hann

Mix = Tuple[int, ...]  # the layers, counted from 1, whose outputs are averaged
FUSED = "com.microsoft"  # the domain of ONNX Runtime's own operators
_KALDI_STEP = 160
# On each side of zero. Signed bytes multiply twice as fast as unsigned ones, but with more steps than these, the sum of
# two products overflows 16 bits on x86 processors without VNNI.
_STEPS = 64
_LEAST_WEIGHTS_IN_BYTES = 1 << 18  # A smaller matrix costs little in floats, and is often a first layer.


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().float().numpy()


class _Graph(OnnxOps, ABC):
    """What the kinds of encoder share."""

    has_outliers = True  # whether a few frames have far larger values than the rest

    def __init__(self, graph: onnx.GraphProto, model: Any, extractor: Any) -> None:
        super().__init__(graph)
        self.model, self.config, self.extractor = model, model.config, extractor

    @property
    @abstractmethod
    def framing(self) -> Tuple[int, int]:
        """The samples in a row's window, and those between one row and the next."""

    @abstractmethod
    def embed(self, samples: str) -> str:
        """The rows that the first layer reads."""

    @abstractmethod
    def layer(self, rows: str, layer: Any) -> str:
        """One layer's output."""

    def scalar(self, number: int) -> str:
        return self.constant(np.array(number, np.int64))

    def count(self, rows: str) -> str:
        return self.apply("Gather", self.apply("Shape", rows), self.scalar(0))

    def windows(self, rows: str, size: int, step: int) -> str:
        """Each run of `size` rows side by side, so that a convolution is a matrix product."""
        apply = self.apply
        stop = apply("Sub", self.count(rows), self.scalar(size - 1))
        starts = apply("Unsqueeze", apply("Range", self.scalar(0), stop, self.scalar(step)), [1])
        return apply("Flatten", apply("Gather", rows, apply("Add", starts, list(range(size)))))

    def linear(self, rows: str, module: Any, gain: float = 1.0, in_floats: bool = False) -> str:
        """A linear layer, or a convolution on its `windows`."""
        weight, bias = _array(module.weight), module.bias
        matrix = weight.T.reshape(-1, len(weight))
        shift = np.zeros(matrix.shape[1], np.float32) if bias is None else _array(bias) * np.float32(gain)
        if in_floats or matrix.size < _LEAST_WEIGHTS_IN_BYTES:
            return self.dense(rows, matrix * np.float32(gain), shift)
        scales = np.maximum(np.abs(matrix).max(axis=0), 1e-8) / _STEPS
        steps = self.constant(np.rint(matrix / scales).astype(np.int8))
        zero = self.constant(np.zeros(matrix.shape[1], np.int8))
        apply, weights = self.apply, (steps, scales * gain, zero)
        if not self.has_outliers:
            return apply(PRODUCT_IN_BYTES, rows, *weights, shift, domain=FUSED)
        # The product rounds all rows to one scale, on which a few huge ones would leave the others next to no steps.
        peaks = apply("Max", apply("ReduceMax", apply("Abs", rows), axes=[1]), 1e-8)
        product = apply(PRODUCT_IN_BYTES, apply("Div", rows, peaks), *weights, domain=FUSED)
        return apply("Add", apply("Mul", product, peaks), shift)

    def convolution(self, rows: str, module: Any) -> str:
        """In floats, since these come first: in 8 bits, wav2vec2's would leave its rows as much error as signal."""
        (size,), (step,), (padding,) = module.kernel_size, module.stride, module.padding
        padded = self.apply("Pad", rows, [padding, 0, padding, 0]) if padding else rows
        return self.linear(self.windows(padded, size, step), module, in_floats=True)

    def grouped_convolution(self, rows: str, module: Any, before: int) -> str:
        """As many rows as it is given, each from `before` earlier ones, itself, and later ones."""
        apply = self.apply
        weights = [_array(module.weight)[:, :, None], *([] if module.bias is None else [_array(module.bias)])]
        # As a picture one pixel high, since ONNX Runtime has fast code only for two dimensions.
        picture = apply("Transpose", apply("Unsqueeze", rows, [0, 1]), perm=[0, 3, 1, 2])
        pads = [0, before, 0, module.kernel_size[0] - 1 - before]
        picture = apply("Conv", picture, *weights, group=module.groups, pads=pads)
        return apply("Squeeze", apply("Transpose", picture, perm=[0, 2, 3, 1]), [0, 1])

    def norm(self, rows: str, module: Any) -> str:
        return self.apply("LayerNormalization", rows, _array(module.weight), _array(module.bias), epsilon=module.eps)

    def standardize(self, rows: str, epsilon: float, unbiased: bool = False) -> str:
        """Each column to a mean of 0 and a variance of 1 over time."""
        apply = self.apply
        centred = apply("Sub", rows, apply("ReduceMean", rows, axes=[0]))
        degrees = apply("Sub", apply("Cast", self.count(rows), to=TensorProto.FLOAT), float(unbiased))
        variance = apply("Div", apply("ReduceSum", apply("Mul", centred, centred), [0]), degrees)
        return apply("Div", centred, apply("Sqrt", apply("Add", variance, epsilon)))

    def activate(self, rows: str, name: str) -> str:
        if name in ("swish", "silu"):
            return self.apply("Mul", rows, self.apply("Sigmoid", rows))
        if name not in ("gelu", "relu"):
            raise UserError(f"Its activation is {name!r}, and must be gelu, relu or swish.")
        return self.apply("Gelu", rows, domain=FUSED) if name == "gelu" else self.apply("Relu", rows)

    def feed(self, rows: str, widening: Any, narrowing: Any, activation: str, gain: float = 1.0) -> str:
        return self.linear(self.activate(self.linear(rows, widening), activation), narrowing, gain)

    def heads(self, rows: str, order: Sequence[int] = (1, 0, 2)) -> str:
        """[heads, frames, width of a head]"""
        by_head = self.apply("Reshape", rows, [0, self.config.num_attention_heads, -1])
        return self.apply("Transpose", by_head, perm=order)

    def distances(self, rows: str, least: int, most: int) -> str:
        """[query, key]: how much later the key is, within those bounds, and counted from the least."""
        apply = self.apply
        times = apply("Range", self.scalar(0), self.count(rows), self.scalar(1))
        later = apply("Sub", times, apply("Unsqueeze", times, [1]))
        return apply("Sub", apply("Clip", later, self.scalar(least), self.scalar(most)), self.scalar(least))

    def position_scores(self, rows: str, queries: str, attention: Any) -> Optional[str]:
        """What the distance between a query and a key adds to their score."""
        return None

    def attend(self, rows: str, attention: Any, names: str = "q_proj k_proj v_proj out_proj") -> str:
        apply = self.apply
        query, key, value, output = (getattr(attention, name) for name in names.split())
        queries = self.heads(self.linear(rows, query, attention.scaling))
        scores = apply("MatMul", queries, self.heads(self.linear(rows, key), (1, 2, 0)))
        by_position = self.position_scores(rows, queries, attention)
        weights = apply("Softmax", self.add(scores, by_position) if by_position else scores)
        heard = apply("MatMul", weights, self.heads(self.linear(rows, value)))
        return self.linear(apply("Flatten", apply("Transpose", heard, perm=[1, 0, 2])), output)

    def mel_power(self, samples: str, taper: np.ndarray, step: int) -> str:
        """`taper` is the matrix that prepares a window for its Fourier transform."""
        apply = self.apply
        filters = self.extractor.mel_filters
        angles = np.pi / (len(filters) - 1) * np.outer(np.arange(len(taper)), np.arange(len(filters)))
        transform = taper @ np.hstack([np.cos(angles), np.sin(angles)])
        spectrum = apply("MatMul", self.windows(samples, len(taper), step), transform)
        return apply("MatMul", apply("Mul", spectrum, spectrum), np.vstack([filters, filters]))


class _Conformer(_Graph):
    """Wav2Vec2-BERT, on Kaldi's filter banks."""

    has_outliers = False

    @property
    def framing(self) -> Tuple[int, int]:
        step = _KALDI_STEP * self.extractor.stride
        return len(self.extractor.window) + step - _KALDI_STEP, step

    def embed(self, samples: str) -> str:
        apply = self.apply
        if self.config.position_embeddings_type != "relative_key":
            raise UserError("Its position embeddings must be of the type relative_key, as in w2v-bert-2.0.")
        size, stride = len(self.extractor.window), self.extractor.stride
        emphasis = np.eye(size) - 0.97 * np.eye(size, k=1)
        emphasis[0, 0] -= 0.97
        taper = 2**15 * (np.eye(size) - 1 / size) @ emphasis * self.extractor.window
        logs = apply("Log", apply("Max", self.mel_power(samples, taper, _KALDI_STEP), np.finfo(np.float32).eps))
        rows = self.windows(self.standardize(logs, 1e-7, unbiased=True), stride, stride)
        reach = -self.config.left_max_position_embeddings, self.config.right_max_position_embeddings
        self._distances = apply("Expand", self.distances(rows, *reach), [self.config.num_attention_heads, 1, 1])
        projection = self.model.feature_projection
        return self.linear(self.norm(rows, projection.layer_norm), projection.projection)

    def position_scores(self, rows: str, queries: str, attention: Any) -> str:
        by_distance = self.apply("MatMul", queries, _array(attention.distance_embedding.weight).T)
        return self.apply("GatherElements", by_distance, self._distances, axis=2)

    def _half_step(self, rows: str, norm: Any, module: Any) -> str:
        modules = module.intermediate_dense, module.output_dense
        return self.add(rows, self.feed(self.norm(rows, norm), *modules, self.config.hidden_act, 0.5))

    def _convolve(self, rows: str, module: Any) -> str:
        both = self.linear(self.norm(rows, module.layer_norm), module.pointwise_conv1)
        values, gates = self.apply_several(2, "Split", both, axis=1)
        rows = self.apply("Mul", values, self.apply("Sigmoid", gates))
        rows = self.grouped_convolution(rows, module.depthwise_conv, module.depthwise_conv.kernel_size[0] - 1)
        rows = self.activate(self.norm(rows, module.depthwise_layer_norm), self.config.hidden_act)
        return self.linear(rows, module.pointwise_conv2)

    def layer(self, rows: str, layer: Any) -> str:
        rows = self._half_step(rows, layer.ffn1_layer_norm, layer.ffn1)
        normed = self.norm(rows, layer.self_attn_layer_norm)
        rows = self.add(rows, self.attend(normed, layer.self_attn, "linear_q linear_k linear_v linear_out"))
        rows = self.add(rows, self._convolve(rows, layer.conv_module))
        return self.norm(self._half_step(rows, layer.ffn2_layer_norm, layer.ffn2), layer.final_layer_norm)


class _Wav2Vec2(_Graph):
    """wav2vec2, XLS-R, MMS and HuBERT: convolutions over the samples, and then a transformer."""

    @property
    def framing(self) -> Tuple[int, int]:
        window = 1
        for size, step in reversed(list(zip(self.config.conv_kernel, self.config.conv_stride))):
            window = (window - 1) * step + size
        return window, int(np.prod(self.config.conv_stride))

    def embed(self, samples: str) -> str:
        apply, activation = self.apply, self.config.feat_extract_activation
        rows = apply("Unsqueeze", samples, [1])
        rows = self.standardize(rows, 1e-7) if self.extractor.do_normalize else rows
        for stage in self.model.feature_extractor.conv_layers:
            rows, norm = self.convolution(rows, stage.conv), getattr(stage, "layer_norm", None)
            if isinstance(norm, torch.nn.GroupNorm):  # which has a group for each column
                rows = apply("Mul", self.standardize(rows, norm.eps), _array(norm.weight))
                rows = apply("Add", rows, _array(norm.bias))
            elif norm:
                rows = self.norm(rows, norm)
            rows = self.activate(rows, activation)
        projection, encoder = self.model.feature_projection, self.model.encoder
        rows = self.norm(rows, projection.layer_norm) if hasattr(projection, "layer_norm") else rows
        rows = self.linear(rows, projection.projection)
        if getattr(self.config, "conv_pos_batch_norm", False):
            raise UserError("It has conv_pos_batch_norm, which is not supported.")
        positions = encoder.pos_conv_embed.conv
        around = self.grouped_convolution(rows, positions, positions.padding[0])
        rows = self.add(rows, self.activate(around, activation))
        return rows if self.config.do_stable_layer_norm else self.norm(rows, encoder.layer_norm)

    def layer(self, rows: str, layer: Any) -> str:
        feeding = layer.feed_forward.intermediate_dense, layer.feed_forward.output_dense, self.config.hidden_act
        if not self.config.do_stable_layer_norm:
            rows = self.norm(self.add(rows, self.attend(rows, layer.attention)), layer.layer_norm)
            return self.norm(self.add(rows, self.feed(rows, *feeding)), layer.final_layer_norm)
        rows = self.add(rows, self.attend(self.norm(rows, layer.layer_norm), layer.attention))
        rows = self.add(rows, self.feed(self.norm(rows, layer.final_layer_norm), *feeding))
        adapter = getattr(layer, "adapter_layer", None)  # MMS has one for its language.
        if not adapter:
            return rows
        return self.add(rows, self.feed(self.norm(rows, adapter.norm), adapter.linear_1, adapter.linear_2, "relu"))


class _WavLm(_Wav2Vec2):
    """The same, with a score for each distance that every query scales by a gate."""

    def embed(self, samples: str) -> str:
        rows, first = super().embed(samples), self.model.encoder.layers[0].attention
        reach = first.max_distance  # Beyond it, all distances are alike.
        scores = first.rel_attn_embed(first._relative_positions_bucket(torch.arange(-reach, reach + 1)))
        self._scores = self.apply("Gather", _array(scores).T, self.distances(rows, -reach, reach), axis=1)
        return rows

    def position_scores(self, rows: str, queries: str, attention: Any) -> str:
        apply, gating = self.apply, attention.gru_rel_pos_linear
        in_fours = np.repeat(np.eye(2), 4, axis=0)
        sums = self.dense(self.heads(rows), _array(gating.weight).T @ in_fours, _array(gating.bias) @ in_fours)
        first, second = self.apply_several(2, "Split", apply("Sigmoid", sums), axis=2)
        inner = apply("Sub", apply("Mul", second, _array(attention.gru_rel_pos_const)[0]), 1.0)
        return apply("Mul", apply("Add", apply("Mul", first, inner), 2.0), self._scores)


class _Whisper(_Graph):
    """Whisper's encoder, on the audio alone, with no padding."""

    @property
    def framing(self) -> Tuple[int, int]:
        return self.extractor.n_fft, 2 * self.extractor.hop_length

    def embed(self, samples: str) -> str:
        apply, encoder, size = self.apply, self.model.encoder, self.extractor.n_fft
        centred = apply("Pad", samples, [size // 2, size // 2], mode="reflect")
        power = self.mel_power(centred, np.diag(periodic_hann(size)), self.extractor.hop_length)
        logs = apply("Div", apply("Log", apply("Max", apply("Slice", power, [0], [-1]), 1e-10)), np.log(10))
        logs = apply("Max", logs, apply("Sub", apply("ReduceMax", logs), 8.0))
        rows = apply("Add", apply("Div", logs, 4.0), 1.0)
        for convolution in (encoder.conv1, encoder.conv2):
            rows = self.activate(self.convolution(rows, convolution), "gelu")
        count = apply("Unsqueeze", self.count(rows), [0])
        return self.add(rows, apply("Slice", _array(encoder.embed_positions.weight), [0], count))

    def layer(self, rows: str, layer: Any) -> str:
        rows = self.add(rows, self.attend(self.norm(rows, layer.self_attn_layer_norm), layer.self_attn))
        normed = self.norm(rows, layer.final_layer_norm)
        return self.add(rows, self.feed(normed, layer.fc1, layer.fc2, self.config.activation_function))


_KINDS: Dict[str, Type[_Graph]] = {
    "wav2vec2-bert": _Conformer,
    "wav2vec2": _Wav2Vec2,
    "hubert": _Wav2Vec2,
    "wavlm": _WavLm,
    "whisper": _Whisper,
}


class EncoderGraph(NamedTuple):
    """A graph as it is stored, and the samples that each of its rows stands for."""

    content: bytes
    window_samples: int
    step_samples: int


def encoder_graph(model: Any, extractor: Any, mixes: Sequence[Mix]) -> EncoderGraph:
    """Its rows hold each mix side by side. They are rounded to 16 bits, so that a cache of them changes nothing."""
    result = empty_model([float_tensor(SAMPLES, ["samples"])], [float_tensor(ROWS, ["frames", None])], {})
    result.ClearField("producer_version")  # which would change its digest with every release
    result.ir_version, result.opset_import[0].version = 8, 17  # for LayerNormalization
    result.opset_import.append(helper.make_opsetid(FUSED, 1))
    ops = _KINDS[model.config.model_type](result.graph, model, extractor)
    rows, normed = ops.embed(SAMPLES), {}
    for number, layer in enumerate(model.encoder.layers[: max(map(max, mixes))], 1):
        rows = ops.layer(rows, layer)
        if any(number in mix for mix in mixes):
            normed[number] = ops.apply("LayerNormalization", rows, np.ones(model.config.hidden_size))
    joined = ops.apply("Concat", *(ops.apply("Mean", *map(normed.get, mix)) for mix in mixes), axis=1)
    ops.apply("Cast", ops.apply("Cast", joined, to=TensorProto.FLOAT16), to=TensorProto.FLOAT, outputs=[ROWS])
    return EncoderGraph(result.SerializeToString(), *ops.framing)
