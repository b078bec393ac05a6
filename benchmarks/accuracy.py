"""What the recipes are worth. DATA has train.csv, dev.csv and test.csv, in English. Runs share the cores, one to each.

    PYTHON -m benchmarks.accuracy ingredients DATA [--clips 250] [--epochs 120] [--only WORD ...]
    PYTHON -m benchmarks.accuracy fine-tuning DATA --checkpoint DIR [--on test] [TRAINER FLAGS]

`ingredients` trains recipes/small-data.flags and the flags left out of it, changes one at a time, and scores on dev.
To be quick it takes fewer clips, not fewer epochs: a short run never overfits, and would hide what guards against that.
`fine-tuning` puts all of DATA through a telephone line in a hall, and adapts a checkpoint to that with 150 of the
training clips: plainly at three rates, and with recipes/fine-tune.flags, to which the trainer flags are added.
"""

import argparse
import re
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Dict, List, NamedTuple, Sequence, Tuple, Union

from benchmarks.races import MAIN, ROOT, print_table, timed
from deepspeech_training.runtime.cores import usable_cores

Flags = Sequence[object]


class Change(NamedTuple):
    title: str
    without: Union[str, Tuple[str, ...]] = ()  # lines that start with these are left out
    flags: Flags = ()


WORTH_NOTHING_ALONE = (
    "--normalize_features",
    "--warmup_steps=100",
    "--dropout_rate=0.1",
    "--augment=specaugment",
    "--augment=jitter",
)
CHANGES = [
    Change("Everything"),
    Change("Everything, another seed", flags=["--random_seed=1"]),
    Change("Without the five that are worth nothing", WORTH_NOTHING_ALONE),
    Change("Adam at 0.002 in place of Muon", "--optimizer", ["--learning_rate=0.002"]),
    Change("No feature normalisation", "--normalize_features"),
    Change("No layer norm", "--layer_norm"),
    Change("No warm-up", "--warmup_steps"),
    Change("A constant rate", "--lr_schedule"),
    Change("A constant rate, with weight averaging", "--lr_schedule", ["--average_weights=12"]),
    Change("No gradient clipping", "--clip_gradient_norm"),
    Change("No weight decay", "--weight_decay"),
    Change("No dropout", flags=["--dropout_rate=0"]),
    Change("No confidence penalty", "--confidence_penalty"),
    Change("No recurrent dropout", "--recurrent_dropout"),
    *(
        Change(f"No `{name}`", f"--augment={name}")
        for name in ("trim", "tempo", "vtlp", "noise", "equalizer", "specaugment", "jitter")
    ),
    Change("Windows of 32 ms", "--feature_win_len"),
]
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


def ingredients(data: Path, folder: str, clips: int, epochs: int, only: Sequence[str]) -> None:
    recipe = [line for line in (ROOT / "recipes/small-data.flags").read_text("utf-8").splitlines() if line[:2] == "--"]
    recipe += [*WORTH_NOTHING_ALONE, "--feature_win_len=25"]
    run("convert", data / "train.csv", f"{folder}/train.csv", "--limit", clips)
    common = ["--train_files", f"{folder}/train.csv", "--test_files", data / "dev.csv", "--epochs", epochs]
    commands: Dict[str, List[Flags]] = {}
    for change in CHANGES:
        kept = [line for line in recipe if not line.startswith(change.without)]
        if change.without and kept == recipe:
            sys.exit(f"The recipe has no {change.without}.")
        if not only or any(word in change.title for word in only):
            commands[change.title] = [[*kept, *common, *change.flags]]
    compare(commands, f"Dev, after {epochs} epochs of {clips} clips", data, folder)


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
        **{f"Plain, at {rate}": [*sizes, "--learning_rate", rate] for rate in (0.0001, 0.0003, 0.001)},
        "The recipe": ["--flagfile", recipe, *more_flags],
    }
    commands: Dict[str, List[Flags]] = {"The checkpoint as it is": [source]}
    for title, flags in ways.items():
        commands[title] = [[*common, *flags, "--random_seed", seed] for seed in range(1, seeds + 1)]
    compare(commands, scored.capitalize(), data, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    kinds = parser.add_subparsers(dest="kind", required=True)
    first, second = kinds.add_parser("ingredients"), kinds.add_parser("fine-tuning")
    for kind in (first, second):
        kind.add_argument("data", type=Path, metavar="DATA")
    first.add_argument("--clips", type=int, default=250)
    first.add_argument("--epochs", type=int, default=120)
    first.add_argument("--only", nargs="+", default=[], metavar="WORD", help="rows with one of these in their title")
    second.add_argument("--checkpoint", type=Path, required=True, metavar="DIR")
    second.add_argument("--on", choices=("dev", "test"), default="dev", help="the set to report on")
    second.add_argument("--seeds", type=int, default=2)
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.kind == "ingredients":
            parser.parse_args()  # refuses trainer flags
            ingredients(options.data, folder, options.clips, options.epochs, options.only)
        else:
            fine_tuning(options.data, folder, options.checkpoint, options.on, options.seeds, flags)


if __name__ == "__main__":
    main()
