"""What can be found wrong with a build before its training begins."""

import contextlib
import logging
import os
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Dict, Iterator, NamedTuple, Optional, Sequence

from deepspeech_training.checkpoints.catalog import Catalog
from deepspeech_training.checkpoints.load import Checkpoint, load_checkpoint
from deepspeech_training.corpus.clips import ClipSet
from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.corpus.prepare import (
    prepare_test_set,
    prepare_training_set,
    warn_if_model_labelled,
    warn_of_shared_clips,
)
from deepspeech_training.corpus.tars import shards
from deepspeech_training.devices.hardware import find_hardware
from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.overlap import Overlap, find_overlap
from deepspeech_training.feeding.augment import Augmenter, parse_augmentations
from deepspeech_training.io.folder import Folder
from deepspeech_training.io.storage import check_destinations, digest
from deepspeech_training.jobs.building.plan import Build
from deepspeech_training.jobs.building.sets import contents
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.base.files import file_stamp, is_remote
from deepspeech_training.scorers.reading import SentenceReader
from deepspeech_training.text.cleaner import TextSettings

log = logging.getLogger(__name__)

_LONGEST_USUAL_WORD = 8  # characters; a list of commands has shorter ones, or repeats them
_LONGEST_WORD = 20  # Even where words are long, most of a text is in shorter ones.


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """For a trial of something that is done again later, and says what it has to say then."""
    logger = logging.getLogger("deepspeech_training")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _check_outputs(build: Build) -> None:
    output, data = build.output, os.path.realpath(build.corpus.folder)
    folders = [output.folder, output.checkpoints, output.work, output.held_out_sets]
    others = {
        "--summary_dir": build.train.summary_dir,
        "--export_dir": build.export.directory,
        "--feature_cache": build.train.data.loader.feature_cache,
    }
    for name, path in [*(("OUTPUT", folder) for folder in folders), *others.items()]:
        real = Path(os.path.realpath(path))
        if path and not is_remote(path) and Path(data) in (real, *real.parents):
            raise UserError(f"{path} is in {data}, which is only read. Name another {name}.")
    try:
        os.makedirs(output.work, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write to {output.folder}: {error.strerror}. Name another OUTPUT.") from None
    files = [output.alphabet, output.scorer, output.record, output.log]
    files += [path for decoding in build.tests for path in output.reports(decoding)]
    check_destinations([(path, "OUTPUT") for path in files], build.texts)


def check_files(build: Build) -> None:
    """Every input is there and can be read, and the output folder is made."""
    corpus = build.corpus
    inputs = {"--train_files": corpus.train, "--dev_files": corpus.dev, "--test_files": corpus.test}
    inputs.update({"--metrics_files": build.train.data.metrics_files, "--text": build.texts})
    for flag, paths in {**inputs, "--words": build.scorer.words}.items():
        for path in shards(paths):
            try:
                file_stamp(path)
            except OSError as error:
                raise UserError(f"Cannot read {flag} {path}: {error.strerror or 'there is no such file'}.") from None
    held_out = set(map(os.path.realpath, (*corpus.dev, *corpus.test)))
    for path in (*build.texts, *build.scorer.words):
        if os.path.realpath(path) in held_out:
            raise UserError(f"{path} is a dev or test set. A scorer that knew it would flatter the model.")
    reader = SentenceReader(TextSettings(language=build.scorer.language), build.scorer.text_layout)
    for path in (*build.texts, *corpus.dev, *corpus.test):
        deque(reader.written(path) if path in build.texts else read_manifest(path), maxlen=0)
    _check_outputs(build)


def check_machine_and_export(build: Build) -> None:
    compute = build.model.compute
    with _quietly():
        find_hardware(compute.lstm_kernel == "cudnn", compute.require_gpu)
    from deepspeech_training.export.exporter import check_export  # after that, which explains a broken TensorFlow

    begun = Catalog(Folder(build.output.checkpoints)).newest
    spec, source = build.model.request.new_model(), begun.spec if begun else _source(build)
    if source:
        spec = replace(spec, geometry=source.geometry, features=source.features)
    check_export(spec, replace(build.export, scorer_path=""))


def _source(build: Build) -> Optional[Checkpoint]:
    options = build.train.checkpoints
    if not options.must_load or options.load_train == "init" or Catalog(Folder(options.save_dir)).holds_run:
        return None
    with _quietly():
        return load_checkpoint(options.load_dir, options.load_train, build.model.request, False)


def check_source(build: Build) -> Optional[Alphabet]:
    """Any checkpoint that is yet to be fine-tuned can be loaded. Gives its alphabet, if that is known."""
    from deepspeech_training.training.start import refuse_missing_source  # It imports TensorFlow.

    refuse_missing_source(build.train.checkpoints)
    source = _source(build)
    return source.alphabet if source else None


def _warn_if_written_without_spaces(transcripts: Sequence[str]) -> None:
    sentences = {text for text in transcripts if " " not in text and len(text) > _LONGEST_USUAL_WORD}
    # Thai, Lao, Khmer and Burmese have spaces, but between phrases.
    words = [word for text in transcripts for word in text.split(" ")]
    phrases = {word for word in words if len(word) > _LONGEST_WORD}
    if 2 * len(sentences) > len(transcripts) or 2 * sum(map(len, phrases)) > sum(map(len, words)):
        log.warning(
            "The transcripts have few spaces, so the scorer would take whole phrases for words. For a language that is "
            "written without spaces, begin again in a new OUTPUT with --bytes_output_mode, which the stock clients "
            "run, or with --units characters."
        )


class CheckedSets(NamedTuple):
    """Digests of the dev and test clips, what each test set shares with the others, and the clips to train on."""

    dev: str
    test: str
    overlaps: Dict[str, Overlap]
    train: ClipSet


def check_clips(build: Build, alphabet: Alphabet) -> CheckedSets:
    data, test, framing = build.train.data, build.test, build.model.request.features().framing

    def usable(paths: Sequence[str], limit: int, reverse: bool) -> ClipSet:
        return prepare_training_set(paths, alphabet, framing, data.check, limit, reverse)

    with _quietly():
        train = usable(data.train_files, data.limit_train, data.plan.reverse)
        dev = [usable([path], data.limit_dev, data.reverse_dev) for path in data.dev_files]
        tests = [prepare_test_set(path, alphabet, framing, test.check, test.limit)[0] for path in test.test_files]
        Augmenter(parse_augmentations(data.loader.augment + data.dev_augment), seed=0)  # which opens any noise
    if not build.scorer.characters:
        _warn_if_written_without_spaces(list(train.transcripts))
    for test_set in tests:
        warn_if_model_labelled(test_set)
        for other in (train, *dev):
            warn_of_shared_clips({other.name: other, test_set.name: test_set})
    speakers = [sorted(zip(each.columns["checksum"].tolist(), each.columns["speaker"])) for each in tests]
    overlaps = {each.name: find_overlap(each, train, dev) for each in tests}
    return CheckedSets(digest(*map(contents, dev)), digest(*map(contents, tests), speakers), overlaps, train)
