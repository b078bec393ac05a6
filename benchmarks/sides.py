"""The works that benchmarks.speed times, and the command with which each side does them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, Dict, List, Mapping, NamedTuple, Optional

from benchmarks.environments import NAMES
from benchmarks.races import MAIN, ROOT, steady_rate, timed

BEAM_WIDTH = 1024
TEST_BATCH_SIZE = 16  # with its default of 1, Coqui would decode on one core


class Side(NamedTuple):
    environment: str
    precision: str = "float32"
    kernel: str = ""  # ours and Coqui's on a GPU: cudnn or block

    def __str__(self) -> str:
        return ", ".join(filter(None, (NAMES[self.environment], self.kernel, self.precision.replace("float32", ""))))

    @property
    def flags(self) -> List[object]:
        flags: List[object] = ["--automatic_mixed_precision", "true"] if self.precision != "float32" else []
        if self.environment == "coqui":
            return [*flags, "--train_cudnn", "true"] if self.kernel == "cudnn" else flags
        return [*flags, "--lstm_kernel", self.kernel, "--require_gpu"] if self.kernel else flags


class Measurement(NamedTuple):
    rate: float  # audio-seconds per second
    peak_bytes: int
    transcripts: Optional[Dict[str, str]] = None


def _write_workload(python: str, *arguments: object) -> Dict[str, Any]:
    command = [python, "-m", "benchmarks.workloads", *map(str, arguments)]
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE)
    return json.loads(result.stdout) if not result.returncode else sys.exit(result.returncode)


class Training:
    """The steps of one epoch in order of length, which every side cuts into the same batches."""

    def __init__(self, python: str, data: Path, folder: Path, n_hidden: int, batch_size: int, steps: int) -> None:
        self._folder, self._n_hidden, self._batch_size, self._last_step = folder, n_hidden, batch_size, 1 + steps
        self._facts = _write_workload(python, "train", data / "train.csv", folder, batch_size, steps)
        self.title = f"Training, {n_hidden} units, batch {batch_size}"

    def _arguments(self, side: Side, scratch: Path) -> List[object]:
        if side.environment == "torch":
            model = ["--n_hidden", self._n_hidden, "--classes", self._facts["classes"], "--precision", side.precision]
            return [
                "-m",
                "benchmarks.torch_trainer",
                self._folder,
                *model,
                "--device",
                "cuda" if side.kernel else "cpu",
            ]
        return [
            *("-m", "coqui_stt_training.train" if side.environment == "coqui" else "benchmarks.every_step"),
            *("--train_files", self._folder / "clips.csv", "--alphabet_config_path", self._folder / "alphabet.txt"),
            *("--n_hidden", self._n_hidden, "--train_batch_size", self._batch_size, "--epochs", 1),
            *("--checkpoint_dir", scratch / "run", "--checkpoint_secs", 0, "--skip_batch_test", "true"),
            *side.flags,
        ]

    def measure(self, side: Side, pythons: Mapping[str, str]) -> Measurement:
        python, audio = pythons[side.environment], self._facts["audio_seconds"]
        rate, run = steady_rate(lambda scratch: [python, *self._arguments(side, scratch)], audio, self._last_step)
        return Measurement(rate, run.peak_bytes)


class Testing:
    """The whole command, with a scorer of the training text."""

    def __init__(self, python: str, data: Path, folder: Path, checkpoint: Path) -> None:
        self._folder, self._facts = folder, _write_workload(python, "test", data / "test.csv", folder, checkpoint)
        self._warmed: List[Side] = []
        shutil.copytree(checkpoint, folder / "checkpoint", copy_function=shutil.copyfile)  # Coqui writes there
        (folder / "checkpoint").chmod(0o700)
        scorer = [python, *MAIN, "scorer"]
        paths = ["--alphabet_config_path", folder / "alphabet.txt", "--output", folder / "lm.scorer"]
        timed(lambda scratch: [*scorer, "--text", data / "train.csv", *paths])
        self.title = f"Test with a scorer, {self._facts['n_hidden']} units, beam {BEAM_WIDTH}"

    def _arguments(self, side: Side) -> List[object]:
        # Coqui tests with the width that is meant for exports, whatever --beam_width says.
        coqui = ["-m", "coqui_stt_training.evaluate", "--export_beam_width"]
        return [
            *(coqui if side.environment == "coqui" else [ROOT / "evaluate.py", "--beam_width"]),
            *(BEAM_WIDTH, "--scorer_path", self._folder / "lm.scorer", "--test_batch_size", TEST_BATCH_SIZE),
            *("--test_files", self._folder / "clips.csv", "--alphabet_config_path", self._folder / "alphabet.txt"),
            *("--checkpoint_dir", self._folder / "checkpoint", "--test_output_file", self._folder / "results.json"),
            *("--n_hidden", self._facts["n_hidden"], "--layer_norm", str(self._facts["layer_norm"]).lower()),
            *side.flags,
        ]

    def measure(self, side: Side, pythons: Mapping[str, str]) -> Measurement:
        arguments = [pythons[side.environment], *self._arguments(side)]
        if side not in self._warmed and side.environment != "coqui":
            # The decoder is compiled once after installing, and Coqui's was before.
            timed(lambda scratch: [*arguments, "--limit_test", 1])
            self._warmed.append(side)
        run = timed(lambda scratch: arguments)
        results = json.loads((self._folder / "results.json").read_text("utf-8"))
        transcripts = {Path(clip["wav_filename"]).name: " ".join(clip["res"].split()) for clip in results}
        return Measurement(self._facts["audio_seconds"] / run.seconds, run.peak_bytes, transcripts)
