"""DeepSpeech's evaluate_tflite.py: `evaluate` on an export, under that script's arguments."""

import logging
from typing import List

from deepspeech_training.cli.arguments import Parser
from deepspeech_training.evaluation.evaluation import Evaluation
from deepspeech_training.evaluation.settings import EvaluationSettings
from deepspeech_training.io.storage import check_destinations, replacing
from deepspeech_training.loading import open_exported_model
from deepspeech_training.runtime.decoding.settings import DecoderSettings

log = logging.getLogger(__name__)


def evaluate_tflite(argv: List[str]) -> None:
    parser = Parser(prog="evaluate_tflite.py", epilog="See also: deepspeech-training evaluate --model")
    parser.add_argument("--model", required=True, help="an export: .tflite, .pb, .pbmm or .onnx")
    parser.add_argument("--scorer", default="", help="a .scorer to decode with")
    parser.add_argument("--csv", required=True, help="the manifest to test on")
    parser.add_argument("--proc", type=int, help="no effect: one process decodes on every core")
    parser.add_argument("--dump", metavar="PREFIX", help="write references to PREFIX.txt and results to PREFIX.out")
    options = parser.read(argv)
    if options.proc is not None:
        log.warning("--proc has no effect: one process decodes on every core.")
    dumps = {f"{options.dump}.txt": "reference", f"{options.dump}.out": "hypothesis"} if options.dump else {}
    check_destinations(((path, "--dump") for path in dumps), [options.model, options.scorer, options.csv])
    with open_exported_model(options.model) as network:
        decoder = DecoderSettings(beam_width=network.beam_width, scorer_path=options.scorer, vocabulary="closed")
        (result,) = Evaluation(network, EvaluationSettings((options.csv,), decoder=decoder)).run_on(network)
    clips = sorted(result.clips, key=lambda clip: clip.clip_id)
    for path, side in dumps.items():
        with replacing(path) as file:
            for clip in clips:
                text = " ".join(getattr(clip, side).split())
                file.write(f"{clip.clip_id} {text}\n".encode("utf-8", "surrogateescape"))
        log.info("Wrote each %s to %s", side, path)
