"""DeepSpeech's evaluate_tflite.py: `evaluate` on an export, under that script's arguments."""

import logging
from typing import List

from deepspeech_training.cli.arguments import read_flags
from deepspeech_training.evaluation.evaluation import Evaluation
from deepspeech_training.evaluation.settings import EvaluationSettings
from deepspeech_training.flags.command import Command
from deepspeech_training.flags.old import NO_EFFECT
from deepspeech_training.io.storage import check_destinations, replacing
from deepspeech_training.loading import open_exported_model
from deepspeech_training.runtime.base.settings import Flag
from deepspeech_training.runtime.decoding.settings import DecoderSettings

log = logging.getLogger(__name__)

_FLAGS = [
    Flag("model", "", "an export: .tflite, .pb, .pbmm or .onnx"),
    Flag("scorer", "", "a .scorer to decode with"),
    Flag("csv", "", "the manifest to test on"),
    Flag("proc", 0, f"{NO_EFFECT}one process decodes on every core"),
    Flag("dump", "", "a PREFIX: write references to PREFIX.txt and results to PREFIX.out"),
]
_USAGE = "evaluate_tflite.py --model FILE --csv FILE [FLAGS]\nSee also: deepspeech-training evaluate --model"


def evaluate_tflite(argv: List[str]) -> None:
    flags = read_flags(argv, Command({"Testing": _FLAGS}, _USAGE, required=["model", "csv"]))
    dumps = {f"{flags.dump}.txt": "reference", f"{flags.dump}.out": "hypothesis"} if flags.dump else {}
    check_destinations(((path, "--dump") for path in dumps), [flags.model, flags.scorer, flags.csv])
    with open_exported_model(flags.model) as network:
        decoder = DecoderSettings(beam_width=network.beam_width, scorer_path=flags.scorer, vocabulary="closed")
        (result,) = Evaluation(network, EvaluationSettings((flags.csv,), decoder=decoder)).run_on(network)
    clips = sorted(result.clips, key=lambda clip: clip.clip_id)
    for path, side in dumps.items():
        with replacing(path) as file:
            for clip in clips:
                text = " ".join(getattr(clip, side).split())
                file.write(f"{clip.clip_id} {text}\n".encode("utf-8", "surrogateescape"))
        log.info("Wrote each %s to %s", side, path)
