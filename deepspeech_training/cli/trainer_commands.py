"""The commands that take the trainer's flags: `train`, `evaluate`, `transcribe`, `serve`, `tune` and `export`.

A job that is slow to import is imported only when there is work for it, so that help and a typo answer at once.
"""

import ctypes
import logging
import platform
import sys
from typing import List

from deepspeech_training.cli.arguments import accept, parse, read_flags
from deepspeech_training.cli.console import need_output, start_logging
from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.settings import TuningSettings
from deepspeech_training.flags import table, wiring
from deepspeech_training.flags.values import Flags
from deepspeech_training.jobs.listen import ListeningSettings, listen
from deepspeech_training.jobs.transcribe import TranscriptionSettings, transcribe_files
from deepspeech_training.loading import open_recognizer
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.live.command import DisplaySettings
from deepspeech_training.runtime.live.endpointing import EndpointSettings
from deepspeech_training.runtime.live.sources import MICROPHONE, SourceSettings
from deepspeech_training.runtime.segmentation import CuttingSettings
from deepspeech_training.runtime.serving.command import open_server
from deepspeech_training.runtime.serving.settings import ServerSettings
from deepspeech_training.transcription.settings import FileSettings, is_live_source

log = logging.getLogger(__name__)

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """TensorFlow 1.15 hands every large tensor back to the system, and each step pays for its pages again.

    This has glibc keep them, which takes its main heap. It cannot be undone, so it is for a command and not the API.
    """
    if sys.version_info < (3, 8) and platform.libc_ver()[0] == "glibc":
        for option, value in (_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1):
            ctypes.CDLL(None).mallopt(option, value)


def run_train(argv: List[str]) -> None:
    flags = read_flags(argv, table.TRAINING)
    need_output(not (flags.train_files or flags.export_dir))  # or else what is printed is the whole result
    if flags.train_files:
        keep_freed_memory()
    from deepspeech_training.jobs.train import run_job, write_training_graph

    if flags.write_graph:
        step = wiring.step_settings(flags)
        write_training_graph(flags.write_graph, wiring.model_request(flags), step, wiring.compute_settings(flags))
    elif flags.train_files or flags.test_files or flags.export_dir or flags.one_shot_infer:
        transcript = run_job(wiring.job_from_flags(flags)).transcript
        if transcript is not None:
            print(transcript)
    else:
        log.warning("There is nothing to do. Give --train_files, --test_files or --export_dir; --help says more.")


def run_evaluate(argv: List[str]) -> None:
    flags = read_flags(argv, table.EVALUATING)
    if not flags.test_files:
        raise UserError("There is nothing to test. Give --test_files, and the model as --checkpoint_dir or --model.")
    from deepspeech_training.jobs.train import run_job

    run_job(wiring.job_from_flags(flags))


def run_export(argv: List[str]) -> None:
    flags = read_flags(argv, table.EXPORTING)
    if not flags.export_dir:
        raise UserError("Give the folder to write to as --export_dir, and the model as --model.")
    need_output(False)  # Its work is in files.
    from deepspeech_training.jobs.train import run_job

    run_job(wiring.job_from_flags(flags))


def transcription_settings(flags: Flags) -> TranscriptionSettings:
    return TranscriptionSettings(
        files=flags.make(FileSettings),
        model=wiring.model_source(flags),
        decoder=flags.make(DecoderSettings),
        cutting=flags.make(CuttingSettings),
        show_progress=flags.show_progressbar,
    )


def run_transcribe(argv: List[str]) -> int:
    if any(is_live_source(argument.rpartition("=")[2]) for argument in argv):
        start_logging(to_standard_error=True)  # The reader of a live transcript would swallow a mistake in the flags.
    flags = parse(argv, table.TRANSCRIBING)
    start_logging(flags.log_level, to_standard_error=is_live_source(flags.src))
    accept(flags, table.TRANSCRIBING)
    if not flags.src:
        raise UserError(
            "There is nothing to transcribe. Give an audio file, a folder, a .catalog, - or microphone as --src."
        )
    settings = transcription_settings(flags)
    if settings.files.is_live:
        need_output(not settings.files.destination)  # The file goes on when the reader leaves.
        live = ListeningSettings(flags.make(SourceSettings), flags.make(EndpointSettings), flags.make(DisplaySettings))
        return listen(settings, live)
    if flags.src == MICROPHONE:
        log.warning("%s is a file or a folder here, so that is transcribed. To listen, run this elsewhere.", MICROPHONE)
    result = transcribe_files(settings)
    if result.unreadable and result.written:
        log.error("%d of the recordings could not be read; the others are transcribed.", len(result.unreadable))
    return 1 if result.unreadable else 0


def run_serve(argv: List[str]) -> None:
    flags = read_flags(argv, table.SERVING)
    need_output(False)  # Its clients must not lose it because the log's reader has gone.
    model = wiring.model_source(flags)
    decoder = flags.make(DecoderSettings)
    server = open_server(flags.make(ServerSettings), flags.make(EndpointSettings))
    with server, open_recognizer(model, decoder) as recognizer:
        server.run(recognizer, model.path)


def run_tune(argv: List[str]) -> None:
    flags = read_flags(argv, table.TUNING)
    if not (flags.dev_files or flags.test_files):
        raise UserError("There is nothing to tune on. Give a dev set as --dev_files.")
    flags.given["test_files"] = flags.dev_files or flags.test_files
    from deepspeech_training.jobs.tune import ScorerTuning, tune_phrases, tune_scorer

    sets = wiring.evaluation_settings(flags)
    search = flags.make(TuningSettings)
    job = ScorerTuning(wiring.model_source(flags), sets, search, flags.write_scorer, flags.dev_augment)
    if flags.phrases:
        print(f"Best threshold: --phrase_threshold {tune_phrases(job):g}")
        return
    result = tune_scorer(job)
    best = result.tuning.best
    print(f"Best params: lm_alpha={best.alpha} and lm_beta={best.beta} with WER={result.error_rate}")
