"""Package metadata. The Python version picks the TensorFlow stack: 1.15 on Python 3.7, and 2 after it."""

import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
VERSION = re.findall(r'__version__ = "(.+)"', (HERE / "deepspeech_training/__init__.py").read_text("utf-8"))[0]

setup(
    name="deepspeech_training",
    version=VERSION,
    description="Train, test and export DeepSpeech models on TensorFlow 1.15 or 2",
    long_description=(HERE / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="MPL-2.0",
    packages=find_packages(include=["deepspeech_training*"]),
    package_data={"": ["py.typed", "*.pyi", "*.txt", "*.css", "*.html", "recipes/*.flags"]},
    python_requires=">=3.7, !=3.8.*, !=3.9.*",
    install_requires=[
        'tensorflow-gpu==1.15.5; python_version == "3.7"',
        'protobuf<3.21; python_version == "3.7"',
        'ds-ctcdecoder==0.9.3; python_version == "3.7"',
        'tensorflow>=2.20,<3; python_version > "3.7"',
        'tensorboard; python_version > "3.7"',
        'importlib-metadata; python_version == "3.7"',
        'onnxruntime<1.11; python_version == "3.7"',  # the last for TensorFlow 1.15's NumPy
        'onnxruntime; python_version > "3.7"',
        "absl-py",
        "aiohttp>=3.8.6",
        "defusedxml",
        "filelock",
        "flatbuffers>=2",
        "fonttools",  # for the scripts of Unicode
        "fsspec",
        "google-crc32c",
        "imageio-ffmpeg>=0.5.1",
        # The compiled code uses their internals, so each is held to the series that CI runs.
        'llvmlite~=0.39.1; python_version == "3.7"',
        'llvmlite~=0.50.0; python_version > "3.7"',
        'numba~=0.56.4; python_version == "3.7"',
        'numba~=0.68.1; python_version > "3.7"',
        "num2words==0.5.14",  # text/number_languages.py mends this version's faults
        "numpy",
        "onnx",
        "packaging>=22",  # Older ones take versions that pip refuses.
        "pandas",
        "praatio>=6",
        "psutil",
        "pyarrow>=12",
        "pyarrow-hotfix",  # before version 14, pyarrow unpickles a column's type
        "rapidfuzz",
        "scipy>=1.4",
        "soundfile>=0.13",
        "soxr",
        "tflite>=2.18",
        "tqdm",
        "wyoming>=1.6",
    ],
    extras_require={
        "gpu": ['tensorflow[and-cuda]; python_version > "3.7" and sys_platform == "linux"'],
        "microphone": ["sounddevice>=0.4.6"],
        "teacher": [
            'torch>=2.13; python_version >= "3.11"',
            'transformers>=5.27,<6; python_version >= "3.11"',
            'langcodes>=3.5; python_version >= "3.11"',
        ],
        "test": [
            'hassil; python_version > "3.7"',
            "hypothesis",
            "openai",
            "pympi-ling",
            "pytest",
            "pytest-xdist",
            "setuptools>=64",
            "sounddevice>=0.4.6",
            "websockets>=11",
            "wheel",
        ],
        "lint": ["import-linter", "mypy", "ruff"],
    },
    entry_points={"console_scripts": ["deepspeech-training = deepspeech_training.cli.main:main"]},
)
