"""What model-labelled speech is worth: how much of the gap it closes between a little transcribed speech and all of it.

    PYTHON -m benchmarks.labelling WORK --transcribed ten.csv --rest rest.csv --dev dev.csv --test test.csv \\
        --alphabet alphabet.txt --text text.txt --language ru [--teacher NAME]... [TRAINER FLAGS]

The clips of --rest are joined into recordings, which `label` gets with no transcripts: once for each teacher, and once
for the model that --transcribed alone gives. Each set of labels is then trained on, with --transcribed and from fresh
weights. The scorer knows --transcribed and --text only, and is tuned on --dev. Everything stays in WORK, with a log of
each step. Run the same command again to go on; for other settings, name another WORK.
"""

import argparse
import csv
import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from benchmarks.races import Failure, print_table
from deepspeech_training.corpus.clip_files import SAMPLE_RATE
from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.io.storage import replacing
from deepspeech_training.runtime.audio.reading import wav_bytes

OWN = "own"


class Result(NamedTuple):
    """A model's errors on the test set."""

    cer: float
    scored_cer: float
    scored_wer: float


def gap_closed(few: float, everything: float, mixed: float) -> str:
    return f"{(few - mixed) / (few - everything):.0%}" if few > everything else "no gap"


def label_errors(manifest: Path, references: Dict[str, str]) -> float:
    """The CER of each recording's labels, end to end. Speech that was dropped counts as deleted."""
    labels: Dict[str, List[str]] = defaultdict(list)
    with manifest.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            labels[Path(row["recording"]).name].append(row["transcript"])
    errors = sum(Levenshtein.distance(" ".join(labels[name]), text) for name, text in references.items())
    return errors / sum(map(len, references.values()))


def write_recordings(manifest: Path, folder: Path, clips_in_each: int) -> Dict[str, str]:
    """Gives each recording's transcript, by its name."""
    clips = list(read_manifest(str(manifest))[0])
    references = {}
    for start in range(0, len(clips), clips_in_each):
        members, path = clips[start : start + clips_in_each], folder / f"{start:06}.wav"
        references[path.name] = " ".join(clip.transcript for clip in members)
        if not path.exists():
            with replacing(str(path)) as file:
                file.write(wav_bytes(np.concatenate([clip.read(SAMPLE_RATE) for clip in members]), SAMPLE_RATE))
    return references


class Experiment:
    """The steps, each of which is run once in a folder."""

    def __init__(self, options: argparse.Namespace, trainer_flags: Sequence[str]) -> None:
        self._options, self._trainer_flags = options, trainer_flags
        self._work: Path = options.work
        self._scorer = self._work / "lm.scorer"

    def step(self, name: str, *arguments: object) -> str:
        """The command's output. Its log takes its name once it has succeeded."""
        done, running = self._work / f"{name}.log", self._work / f"{name}.running"
        if not done.exists():
            print(f"Running {name}; see {running}", file=sys.stderr, flush=True)
            command = [sys.executable, "-m", "deepspeech_training", *map(str, arguments)]
            with running.open("w") as log:
                status = subprocess.run(command, stdout=log, stderr=subprocess.STDOUT).returncode
            if status:
                raise Failure(f"{' '.join(command)} failed:\n{running.read_text('utf-8')[-3000:]}")
            running.rename(done)
        return done.read_text("utf-8")

    def train(self, name: str, more: Optional[Path] = None) -> Path:
        options, checkpoints = self._options, self._work / f"model-{name}"
        sets = ",".join(str(path) for path in (options.transcribed, more) if path)
        flags = ["--recipe", "new-language", "--resume", "--alphabet_config_path", options.alphabet]
        flags += ["--train_files", sets, "--dev_files", options.dev, "--checkpoint_dir", checkpoints]
        self.step(f"train-{name}", "train", *flags, "--summary_dir", checkpoints / "summaries", *self._trainer_flags)
        return checkpoints

    def _decoding(self) -> List[object]:
        return ["--scorer_path", self._scorer, "--beam_width", self._options.beam_width]

    def build_scorer(self, model: Path) -> None:
        options = self._options
        flags = ["--alphabet_config_path", options.alphabet, "--open_vocabulary", "--output", self._scorer]
        self.step("scorer", "scorer", "--text", options.transcribed, *options.text, *flags)
        flags = ["--dev_files", options.dev, "--n_trials", options.trials, "--write_scorer"]
        self.step("tune", "tune", "--model", model, *self._decoding(), *flags)

    def label(self, name: str, model: Path) -> Path:
        teacher = ["--teacher", name, "--language", self._options.language]
        flags = ["--model", model, *self._decoding()] if name == OWN else teacher
        target = self._work / f"labels-{Path(name).name}"
        self.step(f"label-{Path(name).name}", "label", *flags, self._work / "recordings", target)
        return target / "labelled.csv"

    def test(self, name: str, model: Path) -> Result:
        common = ["evaluate", "--model", model, "--test_files", self._options.test, "--test_batch_size", 16]
        output = self.step(f"test-{name}", *common, "--beam_width", self._options.beam_width)
        output += self.step(f"test-{name}-scorer", *common, *self._decoding())
        plain, scored = re.findall(r"^Test on .* - WER: (\S+), CER: (\S+), loss", output, re.MULTILINE)
        return Result(float(plain[1]), float(scored[1]), float(scored[0]))


def _refuse_other_settings(options: argparse.Namespace, trainer_flags: Sequence[str]) -> None:
    """The finished steps would be taken for those of the new settings. Teachers may be added."""
    given = {name: str(value) for name, value in vars(options).items() if name not in ("teacher", "no_own", "work")}
    settings, path = json.dumps([given, trainer_flags]), options.work / "settings.json"
    if path.exists() and path.read_text() != settings:
        raise Failure(f"{options.work} was begun with other settings, which are in {path}.")
    options.work.mkdir(parents=True, exist_ok=True)
    path.write_text(settings)


def run(options: argparse.Namespace, trainer_flags: Sequence[str]) -> None:
    _refuse_other_settings(options, trainer_flags)
    experiment = Experiment(options, trainer_flags)
    references = write_recordings(options.rest, options.work / "recordings", options.join)
    first = options.few_model or experiment.train("few")
    experiment.build_scorer(first)
    few = experiment.test("few", first)
    everything = experiment.test("all", options.all_model or experiment.train("all", options.rest))

    def row(title: str, label_cer: str, result: Result) -> List[str]:
        gap = gap_closed(few.cer, everything.cer, result.cer)
        return [title, label_cer, f"{result.cer:.1%}", gap, f"{result.scored_cer:.1%}", f"{result.scored_wer:.1%}"]

    table = [["The rest has", "Its CER", "Test CER", "Gap closed", "CER with the scorer", "WER with the scorer"]]
    table += [row("No part in training", "", few), row("Its true transcripts", "", everything)]
    for name in [*options.teacher, *([] if options.no_own else [OWN])]:
        manifest, short_name = experiment.label(name, first), Path(name).name
        result = experiment.test(short_name, experiment.train(short_name, manifest))
        title = "The first model's labels" if name == OWN else f"Labels from {name}"
        table.append(row(title, f"{label_errors(manifest, references):.1%}", result))
        print(*table[-1], sep="  ", file=sys.stderr, flush=True)
    print_table(table)


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter, allow_abbrev=False)
    add = parser.add_argument
    add("work", type=Path, metavar="WORK")
    for name in ("transcribed", "rest", "dev", "test", "alphabet"):
        add(f"--{name}", type=Path, required=True, metavar="FILE")
    add("--language", required=True)
    add("--text", type=Path, action="append", default=[], metavar="FILE", help="more text for the scorer; repeatable")
    add("--teacher", action="append", default=[], metavar="NAME", help="repeatable")
    add("--no_own", action="store_true", help="leave out the first model's own labels")
    add("--few_model", type=Path, metavar="DIR", help="a model of --transcribed that is trained already")
    add("--all_model", type=Path, metavar="DIR", help="likewise, of --transcribed and --rest")
    add("--join", type=int, default=25, metavar="N", help="clips in each recording (%(default)s)")
    add("--beam_width", type=int, default=128, metavar="N", help="for the own labels and the tests (%(default)s)")
    add("--trials", type=int, default=100, metavar="N", help="for tuning the scorer (%(default)s)")
    run(*parser.parse_known_args())


if __name__ == "__main__":
    main()
