"""The loop of docs/field-work.md: `python -m benchmarks.field_work MBOSHI WORK [-- FLAGS FOR BUILD]`.

MBOSHI is what `python -m benchmarks.corpora mboshi` writes. The first build has its first ten minutes. In each round
the model labels the rest of the hour and lists the clips most worth transcribing; the true transcripts of those
recordings are imported in place of a person's corrections; and the build goes on. Nothing here is a person's work
but the corpus itself.
"""

import argparse
import csv
import json
import math
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Dict, List, Sequence

from deepspeech_training.corpus.clips import Clip
from deepspeech_training.corpus.manifests import read_manifest, write_csv
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.io.storage import digest


def run(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "deepspeech_training", *map(str, arguments)], check=True)


def import_clips(clips: Sequence[Clip], table: Path, corpus: Path) -> None:
    write_csv(str(table), [(clip.id, clip.transcript, clip.speaker) for clip in clips], ("file", "text", "speaker"))
    run("import", "table", table, corpus)


def link_recordings(clips: Sequence[Clip], folder: Path) -> Dict[str, Clip]:
    """A folder for each speaker. Gives the clips by their paths in it."""
    links = {folder / clip.speaker / Path(clip.id).name: clip for clip in clips}
    for link, clip in links.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(clip.id)
    return {str(link): clip for link, clip in links.items()}


def figures(result: Path) -> List[str]:
    clips = read_clips([str(result / "sets/trained-on.csv")])
    cells = [f"{clips.durations[mask].sum() / 60:.1f}" for mask in (~clips.model_labelled, clips.model_labelled)]
    for decoding in "without-scorer", "with-scorer":
        rows = json.loads((result / f"test-{decoding}.json").read_text("utf-8"))
        for unit in "word", "char":
            errors, length = (sum(row[f"{unit}_{key}"] for row in rows) for key in ("distance", "length"))
            cells.append(f"{errors / length:.1%}")
    return [*cells, digest(sorted((row["wav_filename"], row["src"]) for row in rows))[:8]]


def parse_options(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mboshi", type=Path)
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--clips", type=int, help="take only this many of each set, for a trial")
    parser.add_argument("--fresh", action="store_true", help="build from fresh weights in each round")
    parser.add_argument("--round_epochs", type=int, help="of each build after the first, to save time")
    parser.add_argument("--label_flags", default="--beam_width 100", help="as in '--keep_fraction 0.5' (%(default)s)")
    return parser.parse_args(arguments)


def main() -> None:
    arguments = sys.argv[1:] + ["--"] * ("--" not in sys.argv)
    options, build_flags = parse_options(arguments[: arguments.index("--")]), arguments[arguments.index("--") + 1 :]
    mboshi, work = options.mboshi.resolve(), options.work.resolve()
    corpus = work / "corpus"
    corpus.mkdir(parents=True)

    def clips_of(name: str) -> Dict[Path, Clip]:
        return {Path(clip.id).resolve(): clip for clip in read_manifest(str(mboshi / name))[0]}

    first = clips_of("more/ten-minutes.csv")
    rest = [clip for path, clip in clips_of("train.csv").items() if path not in first][: options.clips]
    untranscribed = link_recordings(rest, work / "untranscribed")
    # Whoever writes a language knows its letters, and a run cannot take on new ones.
    run("check", mboshi / "train.csv", mboshi / "dev.csv", "--write_alphabet", corpus / "alphabet.txt")
    for name, clips in ("dev", clips_of("dev.csv")), ("test", clips_of("test.csv")), ("first", first):
        import_clips(list(clips.values())[: options.clips], work / f"{name}.csv", corpus)

    result, table = work / "result", []
    for number in range(options.rounds + 1):
        if number:
            model = "--model", result / "checkpoints", "--scorer_path", result / "lm.scorer"
            wanted = "--to_transcribe", math.ceil(len(rest) / options.rounds)
            run("label", *model, *wanted, *shlex.split(options.label_flags), work / "untranscribed", corpus)
            with open(corpus / "to-transcribe.csv", encoding="utf-8", newline="") as file:
                recordings = dict.fromkeys(row["recording"] for row in csv.DictReader(file))
            if recordings:
                import_clips([untranscribed[path] for path in recordings], work / f"round{number}.csv", corpus)
            result = work / f"result{number}" if options.fresh else result
        length = ["--epochs", options.round_epochs] if number and options.round_epochs else []
        run("build", corpus, result, "--data_changed", *build_flags, *length)
        table.append([str(number), *figures(result)])
        print("| Round | Minutes transcribed | Model-labelled | WER | CER | WER, scorer | CER, scorer | Test set |")
        print("\n".join(f"| {' | '.join(row)} |" for row in table), flush=True)
    if len({row[-1] for row in table}) > 1:
        raise SystemExit("The test set has changed.")


if __name__ == "__main__":
    main()
