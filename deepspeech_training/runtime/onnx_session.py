"""Opening a graph in ONNX Runtime."""

from typing import Any

from .base.errors import UserError

_LOG_ONLY_FATAL = 4


def open_session(content: bytes, threads: int) -> Any:
    """Raises ValueError if it cannot be run."""
    import onnxruntime  # The other formats do without it.
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph, InvalidProtobuf
    from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as Unsupported

    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ONLY_FATAL
    options.intra_op_num_threads = threads
    # Its threads would otherwise keep their cores busy while a stream waits for audio, or searches.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except (Fail, InvalidArgument, InvalidGraph, InvalidProtobuf, Unsupported) as error:
        if "official released onnx opset" in str(error):
            raise UserError(
                f"ONNX Runtime {onnxruntime.__version__} is too old for this model. "
                "One on a pretrained encoder needs Python 3.9 or later."
            ) from None
        raise ValueError("ONNX Runtime cannot load it") from error
    # It keeps the whole file, to load it again on another provider if a run fails.
    session.disable_fallback()
    session._model_bytes = None
    return session
