"""What TensorFlow does slowly on a CPU, compiled by numba for this machine's vector unit. No TensorFlow.

Arrays hold float32, or bfloat16 in the guise of uint16. Arithmetic is float32.
"""

from pathlib import Path

from deepspeech_training.runtime.base.jit import entry_compiler

entry = entry_compiler(Path(__file__).parent.glob("*.py"))
