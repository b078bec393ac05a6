"""What the fine-tune recipe is worth. DATA has train.csv, dev.csv and test.csv, in English. Each run takes one core.

    PYTHON -m benchmarks.fine_tuning DATA --checkpoint DIR [--on test] [--seeds 2] [TRAINER FLAGS]

It puts all of DATA through a telephone line in a hall, and adapts a checkpoint to that with 150 of the training clips:
plainly, and with recipes/fine-tune.flags, to which the trainer flags are added.
"""

import argparse
import re
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Dict, List, Sequence, Tuple

from benchmarks.races import MAIN, ROOT, print_table, timed
from deepspeech_training.runtime.base.cores import usable_cores

Flags = Sequence[object]
CHANNEL = ("reverb[delay=30,decay=8]", "resample[rate=8000]", "codec[bitrate=12000]")
ADAPTATION_CLIPS = 150


def run(*arguments: object) -> str:
    return timed(lambda _: [sys.executable, *MAIN, *arguments]).output


def score(flags: Flags, scorer: str) -> Tuple[float, ...]:
    """The WER, CER and loss that a command reports, and the WER with the scorer."""
    with tempfile.TemporaryDirectory() as folder:
        testing = ["--test_batch_size=16", "--beam_width=100", "--save_checkpoint_dir", folder]
        output = run("train", *flags, *testing, "--intra_op_parallelism_threads=1")
        if "--train_files" in flags:
            flags = flags[flags.index("--test_files") :][:2]
        output += run("train", *flags, *testing, "--scorer_path", scorer)
    plain, scored = re.findall(r"^Test on .* - WER: (\S+), CER: (\S+), loss: (\S+)$", output, re.MULTILINE)
    return tuple(map(float, (*plain, scored[0])))


def compare(commands: Dict[str, List[Flags]], heading: str, data: Path, folder: str) -> None:
    """Each title gets the mean of its commands. The scorer is of all the training text, with its default weights."""
    scorer = f"{folder}/lm.scorer"
    run(
        "scorer", "--text", data / "train.csv", "--alphabet_config_path", ROOT / "data/alphabet.txt", "--output", scorer
    )
    table = [[heading, "WER", "CER", "Loss", "WER with a scorer"]]
    with ThreadPoolExecutor(usable_cores()) as pool:
        scores = {title: pool.map(partial(score, scorer=scorer), runs) for title, runs in commands.items()}
        for title, runs in scores.items():
            wer, cer, loss, scored = map(statistics.mean, zip(*runs))
            table.append([title, f"{wer:.1%}", f"{cer:.1%}", f"{loss:.1f}", f"{scored:.1%}"])
            print(*table[-1], sep="  ", file=sys.stderr, flush=True)
    print_table(table)


def fine_tuning(data: Path, folder: str, checkpoint: Path, scored: str, seeds: int, more_flags: Flags) -> None:
    for name in {"train", "dev", scored}:
        limit = ["--limit", ADAPTATION_CLIPS] if name == "train" else []
        run("convert", data / f"{name}.csv", f"{folder}/{name}.csv", "--augment", " ".join(CHANNEL), *limit)
    source = ["--load_checkpoint_dir", checkpoint, "--test_files", f"{folder}/{scored}.csv"]
    common = [*source, "--train_files", f"{folder}/train.csv", "--dev_files", f"{folder}/dev.csv"]
    recipe = ROOT / "recipes/fine-tune.flags"
    # Plain fine-tuning gets the same number of steps, and its best epoch by dev loss.
    sizes = re.findall(r"^--(?:epochs|\w+_batch_\w+)=.*$", recipe.read_text("utf-8"), re.MULTILINE)
    ways: Dict[str, Flags] = {
        "Plain, at 0.001": [*sizes, "--learning_rate", 0.001],
        "The recipe": ["--flagfile", recipe, *more_flags],
    }
    commands: Dict[str, List[Flags]] = {"The checkpoint as it is": [source]}
    for title, flags in ways.items():
        commands[title] = [[*common, *flags, "--random_seed", seed] for seed in range(1, seeds + 1)]
    compare(commands, scored.capitalize(), data, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--checkpoint", type=Path, required=True, metavar="DIR")
    parser.add_argument("--on", choices=("dev", "test"), default="dev", help="the set to report on")
    parser.add_argument("--seeds", type=int, default=2)
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        fine_tuning(options.data, folder, options.checkpoint, options.on, options.seeds, flags)


if __name__ == "__main__":
    main()
