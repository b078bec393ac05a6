"""bin/run-ldc93s1.sh as a whole command, beside DeepSpeech's smoke run (100 units, 200 epochs) in Coqui STT 1.4.

python -m benchmarks.smoke [--python python3.7 --python python3.11]
"""

import argparse
import statistics
import subprocess
from typing import Dict, List

from benchmarks.environments import NAMES, add_python_options, find_pythons
from benchmarks.races import ROOT, Command, Run, print_table, spread, timed


def trainer(*start: object) -> Command:
    return lambda scratch: [*start, "--alphabet_config_path", ROOT / "data/alphabet.txt", "--checkpoint_dir", scratch]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", action="append", help="a value of PYTHON for the script; by default its own choice")
    parser.add_argument("--rounds", type=int, default=3)
    add_python_options(parser, ["coqui"])
    options = parser.parse_args()
    coqui = [find_pythons(options, ["coqui"])["coqui"], "-m", "coqui_stt_training.train"]
    clip = ROOT / "data/smoke/synthesised.csv"
    flags = ["--n_hidden", 100, "--epochs", 200, "--skip_batch_test", "true", "--show_progressbar", "false"]
    commands = {NAMES["coqui"]: trainer(*coqui, "--train_files", clip, "--test_files", clip, *flags)}
    for python in options.python or [""]:
        script = ["env", f"PYTHON={python}", str(ROOT / "bin/run-ldc93s1.sh")]
        subprocess.run(script, check=True, stdout=subprocess.DEVNULL)  # sets itself up
        commands[f"ours {python}"] = trainer(*script)
    runs: Dict[str, List[Run]] = {name: [] for name in commands}
    for _ in range(options.rounds):
        for name, command in commands.items():
            runs[name].append(timed(command))
    table = [["Trainer", "Seconds", "Peak GB", "Speed"]]
    for name, own in runs.items():
        seconds, peak = statistics.median(run.seconds for run in own), max(run.peak_bytes for run in own)
        ratios = [peer.seconds / run.seconds for peer, run in zip(runs[NAMES["coqui"]], own)]
        table.append([name, f"{seconds:.1f}", f"{peak / 1e9:.2f}", spread(ratios)])
    print_table(table)


if __name__ == "__main__":
    main()
