"""How many wrong transcripts `check --model` finds, with a model that was trained on them:

    python benchmarks/wrong_transcripts.py train.csv work --dev_files dev.csv

It spoils some transcripts of the manifest, trains on the result in the work folder, and ranks that same set. Other
flags go to `train`, and a second call goes on with its run. With --model, that model judges and nothing is trained.
"""

import argparse
import json
import math
import random
import subprocess
import sys
from pathlib import Path
from typing import Dict, List, Sequence

import numpy as np
import pandas as pd

from deepspeech_training.corpus.manifests import write_manifest
from deepspeech_training.corpus.prepare import read_clips

FAULTS = ("swapped", "missing", "extra")
WORDS = 3  # that are missing or extra


def spoil(transcripts: Sequence[str], share: float, fault: str, seed: int) -> Dict[int, str]:
    """Wrong transcripts, by index. Each chosen clip takes the next one's transcript, or a few of its words."""
    draw = random.Random(seed)
    fewest_words = 1 if fault == "swapped" else 2 * WORDS
    fit = [index for index, text in enumerate(transcripts) if len(text.split()) >= fewest_words]
    chosen = draw.sample(fit, min(len(fit), round(share * len(transcripts))))
    spoilt = {}
    for index, other in zip(chosen, [*chosen[1:], *chosen[:1]]):
        words, other_words = transcripts[index].split(), transcripts[other].split()
        if fault == "swapped":
            words = other_words
        elif fault == "missing":
            start = draw.randint(0, len(words) - WORDS)
            del words[start : start + WORDS]
        else:
            start = draw.randint(0, len(words))
            words[start:start] = other_words[:WORDS]
        if words != transcripts[index].split():
            spoilt[index] = " ".join(words)
    return spoilt


def run(*arguments: object, may_fail: bool = False) -> None:
    subprocess.run([sys.executable, "-m", "deepspeech_training", *map(str, arguments)], check=not may_fail)


def train(manifest: Path, dev_files: List[str], work: Path, flags: List[str]) -> Path:
    alphabet, folder = work / "alphabet.txt", work / "checkpoints"
    run("check", manifest, *dev_files, "--write_alphabet", alphabet, "--force", may_fail=True)
    paths = ["--train_files", manifest, "--alphabet_config_path", alphabet, "--checkpoint_dir", folder]
    paths += ["--summary_dir", work / "summaries", *(["--dev_files", ",".join(dev_files)] if dev_files else [])]
    run("train", "--recipe", "new-language", "--resume", "--bad_clips", "skip", *paths, *flags)
    return folder


def rankings(manifest: Path, model: object, work: Path) -> Dict[str, List[str]]:
    """The clips' audio, most suspect first: ours, and two plain ones from a test on the set."""
    table, results = work / "disputed.csv", work / "test.json"
    if table.exists():
        table.unlink()
    outputs = "--write_ranking", table, "--write_page", work / "disputed.html", "--force"
    run("check", manifest, "--model", model, *outputs, may_fail=True)  # A swap can make a clip unusable.
    flags = "--beam_width", 1, "--test_batch_size", 16, "--report_count", 0, "--test_output_file", results
    run("evaluate", "--model", model, "--test_files", manifest, *flags)
    tested = pd.DataFrame(json.loads(results.read_text("utf-8")))
    tested["loss"] = tested["loss"].fillna(math.inf) / tested["char_length"]
    return {
        "check --model": list(pd.read_csv(table)["audio"]),
        "loss for each character": list(tested.sort_values("loss", ascending=False)["wav_filename"]),
        "character error rate": list(tested.sort_values("cer", ascending=False)["wav_filename"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("manifest", help="of audio files, with transcripts that are taken to be right")
    parser.add_argument("work", type=Path)
    parser.add_argument("--dev_files", nargs="+", default=[], help="which choose the checkpoint")
    parser.add_argument("--model")
    parser.add_argument("--fault", choices=FAULTS, default=FAULTS[0])
    parser.add_argument("--share", type=float, default=0.03, help="of the clips to spoil")
    parser.add_argument("--top", type=float, default=0.06, help="the share of the ranking that is looked at")
    parser.add_argument("--seed", type=int, default=0)
    options, flags = parser.parse_known_args()

    clips = read_clips([options.manifest], labelled=True)
    spoilt = spoil(list(clips.transcripts), options.share, options.fault, options.seed)
    if not spoilt:
        parser.error("No transcript was spoilt. Raise --share.")
    transcripts = np.array([spoilt.get(index, text) for index, text in enumerate(clips.transcripts)], object)
    manifest = options.work / "spoilt.jsonl"
    write_manifest(str(manifest), clips.with_columns(transcript=transcripts))
    model = options.model or train(manifest, options.dev_files, options.work, flags)
    found = rankings(manifest, model, options.work)

    wrong, top = {clips[index].id for index in spoilt}, round(options.top * len(clips))
    print(f"\nOf {len(clips)} transcripts, {len(wrong)} are spoilt ({options.fault}). Among the first {top} of each:")
    for name, ranking in found.items():
        ranks = [rank for rank, audio in enumerate(ranking, 1) if audio in wrong]
        count = sum(rank <= top for rank in ranks)
        print(f"  {name:<25}{count:>5} ({count / len(wrong):.0%}); the last ranks are {ranks[-5:]}")


if __name__ == "__main__":
    main()
