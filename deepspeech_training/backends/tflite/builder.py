"""Writing a TensorFlow Lite flatbuffer, one operator at a time."""

import struct
from typing import Any, Dict, List, NamedTuple, Optional, Sequence, Tuple

import flatbuffers
import numpy as np
import tflite
from flatbuffers import flexbuffers

_SCHEMA_VERSION = 3
_BUFFER_ALIGNMENT = 16  # weights are read in place, with SIMD loads
_TYPES = {"float32": tflite.TensorType.FLOAT32, "int32": tflite.TensorType.INT32, "int8": tflite.TensorType.INT8}
_CUSTOM_OPERATORS = ("AudioSpectrogram", "Mfcc")
_OPTION_TABLES = {
    "ADD": "AddOptions",
    "CONCATENATION": "ConcatenationOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "GATHER": "GatherOptions",
    "MEAN": "ReducerOptions",
    "MUL": "MulOptions",
    "SOFTMAX": "SoftmaxOptions",
    "SPLIT": "SplitOptions",
    "SUB": "SubOptions",
    "SUM": "ReducerOptions",
}
_HYBRID_VERSION = 3  # of FULLY_CONNECTED: the first with int8 weights and float inputs


class Tensor(NamedTuple):
    """A value in the file that is being built."""

    number: int
    shape: Tuple[int, ...]
    type: int


class TfliteBuilder:
    """Operators run in the order in which they are added. Options take the schema's names, such as `KeepDims`."""

    def __init__(self) -> None:
        self._flat = flatbuffers.Builder()
        self._buffers = [self._table("Buffer")]  # by convention, the empty buffer of every computed tensor
        self._tensors: List[int] = []
        self._operators: List[int] = []
        self._codes: Dict[Tuple[str, int], int] = {}
        self._inputs: List[Tensor] = []
        self._outputs: List[Tensor] = []

    def _table(self, kind: str, **fields: Any) -> int:
        getattr(tflite, f"{kind}Start")(self._flat)
        for field, value in fields.items():
            getattr(tflite, f"{kind}Add{field}")(self._flat, value)
        return int(getattr(tflite, f"{kind}End")(self._flat))

    def _vector(self, values: Sequence[float], dtype: str = "<i4") -> int:
        return int(self._flat.CreateNumpyVector(np.array(values, dtype)))

    def _numbers(self, tensors: Sequence[Tensor]) -> int:
        return self._vector([tensor.number for tensor in tensors])

    def _tables(self, offsets: Sequence[int]) -> int:
        self._flat.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._flat.PrependUOffsetTRelative(offset)
        return int(self._flat.EndVector())

    def _buffer(self, content: bytes) -> int:
        self._flat.Prep(_BUFFER_ALIGNMENT, len(content))
        self._buffers.append(self._table("Buffer", Data=self._flat.CreateByteVector(content)))
        return len(self._buffers) - 1

    def _tensor(self, shape: Sequence[int], type: int, name: str = "", **fields: int) -> Tensor:
        number = len(self._tensors)
        label = self._flat.CreateString(name or f"tensor_{number}")
        self._tensors.append(self._table("Tensor", Shape=self._vector(shape), Type=type, Name=label, **fields))
        return Tensor(number, tuple(shape), type)

    def input(self, name: str, shape: Sequence[int]) -> Tensor:
        self._inputs.append(self._tensor(shape, tflite.TensorType.FLOAT32, name))
        return self._inputs[-1]

    def constant(self, values: Any, dtype: str = "float32", scale: float = 0.0) -> Tensor:
        """`scale` is the worth of one step of an int8 tensor."""
        array = np.asarray(values, dtype)
        fields = {"Buffer": self._buffer(array.tobytes())}
        if scale:
            scales, zero_points = self._vector([scale], "<f4"), self._vector([0], "<i8")
            fields["Quantization"] = self._table("QuantizationParameters", Scale=scales, ZeroPoint=zero_points)
        return self._tensor(array.shape, _TYPES[dtype], "", **fields)

    def string(self, text: bytes) -> Tensor:
        header = struct.pack("<3i", 1, 12, 12 + len(text))  # the count, then where the one string starts and ends
        return self._tensor([1], tflite.TensorType.STRING, Buffer=self._buffer(header + text))

    def _operator(self, kind: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], **options: Any) -> None:
        fields = {"Inputs": self._numbers(inputs), "Outputs": self._numbers(outputs)}
        if kind in _CUSTOM_OPERATORS:
            fields["CustomOptions"] = self._flat.CreateByteVector(bytes(flexbuffers.Dumps(options)))
        elif kind in _OPTION_TABLES:
            fields["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, _OPTION_TABLES[kind])
            fields["BuiltinOptions"] = self._table(_OPTION_TABLES[kind], **options)
        version = _HYBRID_VERSION if any(tensor.type == tflite.TensorType.INT8 for tensor in inputs) else 1
        code = self._codes.setdefault((kind, version), len(self._codes))
        self._operators.append(self._table("Operator", OpcodeIndex=code, **fields))

    def apply(
        self, kind: str, *inputs: Tensor, shape: Optional[Sequence[int]] = None, output: str = "", **options: Any
    ) -> Tensor:
        """The result has the first input's type and, by default, its shape. `output` names it as the model's."""
        result = self._tensor(shape or inputs[0].shape, inputs[0].type, output)
        self._operator(kind, inputs, [result], **options)
        if output:
            self._outputs.append(result)
        return result

    def reshape(self, tensor: Tensor, shape: Sequence[int], output: str = "") -> Tensor:
        return self.apply("RESHAPE", tensor, self.constant(shape, "int32"), shape=shape, output=output)

    def split(self, tensor: Tensor, count: int, axis: int) -> List[Tensor]:
        shape = [size // count if index == axis else size for index, size in enumerate(tensor.shape)]
        parts = [self._tensor(shape, tensor.type) for _ in range(count)]
        self._operator("SPLIT", [self.constant([axis], "int32"), tensor], parts, NumSplits=count)
        return parts

    def _operator_code(self, kind: str, version: int) -> int:
        name = {"CustomCode": self._flat.CreateString(kind)} if kind in _CUSTOM_OPERATORS else {}
        code = getattr(tflite.BuiltinOperator, "CUSTOM" if name else kind)
        # Runtimes before 2.4, the stock client's among them, know only the deprecated field.
        return self._table("OperatorCode", DeprecatedBuiltinCode=code, BuiltinCode=code, Version=version, **name)

    def finish(self) -> bytearray:
        graph = self._table(
            "SubGraph",
            Tensors=self._tables(self._tensors),
            Inputs=self._numbers(self._inputs),
            Outputs=self._numbers(self._outputs),
            Operators=self._tables(self._operators),
        )
        model = self._table(
            "Model",
            Version=_SCHEMA_VERSION,
            OperatorCodes=self._tables([self._operator_code(*code) for code in self._codes]),
            Subgraphs=self._tables([graph]),
            Description=self._flat.CreateString("deepspeech_training"),
            Buffers=self._tables(self._buffers),
        )
        self._flat.Finish(model, b"TFL3")
        content: bytearray = self._flat.Output()
        return content
