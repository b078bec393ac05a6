"""Running a frozen graph, and reading and writing the files that hold one.

A .pb is the graph itself. A .pbmm is aligned tensors, the graph, a directory of both, and the directory's offset.
"""

import struct
import warnings
from typing import IO, Optional, Tuple

import numpy as np
from google.protobuf.message import DecodeError
from tensorflow.core.util.memmapped_file_system_pb2 import MemmappedFileSystemDirectory

from deepspeech_training.runtime.exports import (
    NETWORK_INPUTS,
    NETWORK_OUTPUTS,
    ClientState,
    Engine,
    Metadata,
    parse_binary_alphabet,
)
from deepspeech_training.tf_compat import tf


def parse_graph(content: bytes) -> tf.GraphDef:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # protobuf 3's, on foreign bytes; nodes will be missing
            return tf.GraphDef.FromString(content)
    except DecodeError:
        raise ValueError("it cannot be read as a TensorFlow graph") from None


class GraphEngine(Engine):
    """A frozen graph, in a TensorFlow session."""

    def __init__(self, graph_def: tf.GraphDef, session_config: Optional[tf.ConfigProto] = None) -> None:
        nodes = {node.name: node for node in graph_def.node}
        input_shape, state_shape, _ = (nodes[name].attr["shape"].shape.dim for name in NETWORK_INPUTS)
        self.batch_size, self.n_steps = (size.size if size.size > 0 else None for size in input_shape[:2])
        self.n_hidden = state_shape[1].size
        self._outputs = [f"{nodes[name].name}:0" for name in NETWORK_OUTPUTS]

        stored = {
            name[len("metadata_") :]: tf.make_ndarray(node.attr["value"].tensor).item()
            for name, node in nodes.items()
            if name.startswith("metadata_") and node.op == "Const"
        }
        alphabet = parse_binary_alphabet(stored["alphabet"])
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(graph_def, name="")
        mfcc = {operation.type: operation for operation in graph.get_operations()}["Mfcc"]
        self.metadata = Metadata.from_numbers(stored, mfcc.get_attr("upper_frequency_limit"), alphabet)

        config = tf.ConfigProto()
        config.CopyFrom(session_config or tf.ConfigProto(device_count={"GPU": 0}))
        # The optimiser finds nothing to gain in a frozen graph, and copies the weights several times to look.
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
        self._session = tf.Session(graph=graph, config=config)

    def call(self, windows: np.ndarray, state: ClientState) -> Tuple[np.ndarray, ClientState]:
        feed = {f"{name}:0": value for name, value in zip(NETWORK_INPUTS, (windows, *state))}
        feed["input_lengths:0"] = np.full(len(windows), windows.shape[1], np.int32)
        probabilities, cell, output = self._session.run(self._outputs, feed)
        return probabilities, (cell, output)

    def window_features(self, samples: np.ndarray) -> Optional[np.ndarray]:
        return self._session.run("mfccs:0", {"input_samples:0": samples})[0]

    def close(self) -> None:
        self._session.close()


_PREFIX = "memmapped_package://"
_GRAPH_REGION = f"{_PREFIX}."
_ALIGNMENT = 64
_SMALLEST_MAPPED_BYTES = 1024
_OFFSET = struct.Struct("<Q")


def write_pbmm(graph: tf.GraphDef, file: IO[bytes]) -> None:
    """Each large constant of the graph becomes a region of the file."""
    directory, mapped = MemmappedFileSystemDirectory(), tf.GraphDef(versions=graph.versions)

    def add_region(name: str, content: bytes) -> None:
        directory.element.add(offset=file.tell(), name=name, length=len(content))
        file.write(content)

    for node in graph.node:
        content = node.attr["value"].tensor.tensor_content if node.op == "Const" else b""
        if len(content) < _SMALLEST_MAPPED_BYTES:
            mapped.node.add().CopyFrom(node)
            continue
        region = f"{_PREFIX}tensor_{len(directory.element)}"
        file.write(bytes(-file.tell() % _ALIGNMENT))
        add_region(region, content)
        attributes = {
            "dtype": node.attr["dtype"],
            "shape": tf.AttrValue(shape=node.attr["value"].tensor.tensor_shape),
            "memory_region_name": tf.AttrValue(s=region.encode("ascii")),
        }
        mapped.node.add(name=node.name, op="ImmutableConst", attr=attributes)
    add_region(_GRAPH_REGION, mapped.SerializeToString())
    file.write(directory.SerializeToString() + _OFFSET.pack(file.tell()))


def read_pbmm(content: bytes) -> tf.GraphDef:
    """The graph with its constants back in it, since Python's TensorFlow cannot mount a package."""
    end = len(content) - _OFFSET.size
    try:
        elements = MemmappedFileSystemDirectory.FromString(content[_OFFSET.unpack_from(content, end)[0] : end]).element
    except DecodeError:
        elements = []
    regions = {element.name: slice(element.offset, element.offset + element.length) for element in elements}
    if _GRAPH_REGION not in regions:
        raise ValueError("it does not end in a package's directory")
    graph = parse_graph(content[regions[_GRAPH_REGION]])
    for node in graph.node:
        if node.op == "ImmutableConst":
            node.op = "Const"
            tensor = node.attr["value"].tensor
            tensor.dtype = node.attr["dtype"].type
            tensor.tensor_shape.CopyFrom(node.attr["shape"].shape)
            tensor.tensor_content = content[regions[node.attr["memory_region_name"].s.decode("ascii")]]
            del node.attr["shape"], node.attr["memory_region_name"]
    return graph
