"""A build's stages, in order. The scorer comes before the training, so that a fault in a text costs no hours."""

import logging
import os
import shutil
from dataclasses import replace
from typing import Callable, List, Optional, Tuple

import filelock

from deepspeech_training.checkpoints.catalog import Catalog
from deepspeech_training.checkpoints.load import load_checkpoint
from deepspeech_training.checkpoints.sidecar import RunState
from deepspeech_training.corpus.clips import ClipSet
from deepspeech_training.corpus.label_census import LabelCensus
from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.corpus.prepare import alphabet_from_manifests
from deepspeech_training.corpus.report import list_unspoken_labels
from deepspeech_training.corpus.tars import shards
from deepspeech_training.errors import UserError
from deepspeech_training.export.clients import suits_stock_clients
from deepspeech_training.export.package_name import package_name
from deepspeech_training.export.settings import PACKAGE
from deepspeech_training.io.cautions import collected_cautions
from deepspeech_training.io.folder import Folder
from deepspeech_training.io.progress import HEADLINE, say
from deepspeech_training.io.storage import digest, file_digest, write_file
from deepspeech_training.jobs.building import checks
from deepspeech_training.jobs.building.plan import (
    IN_CONDITIONS,
    WITH_CLOSED_SCORER,
    WITH_SCORER,
    WITHOUT_SCORER,
    Build,
    BuildResult,
)
from deepspeech_training.jobs.building.record import Finished, Record
from deepspeech_training.jobs.building.sets import CORPUS, ChosenSets, choose_sets
from deepspeech_training.jobs.building.testing import BuildTests
from deepspeech_training.jobs.building.texts import HeldOutSentences, without_held_out
from deepspeech_training.jobs.train import Job, run_job
from deepspeech_training.jobs.tune import ScorerTuning, tune_scorer
from deepspeech_training.loading import ModelSource
from deepspeech_training.runtime.alphabet import Alphabet, read_alphabet
from deepspeech_training.runtime.decoding.decoder import make_decoder
from deepspeech_training.runtime.decoding.scorer import read_scorer
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.scorers.package import build_scorer
from deepspeech_training.teachers.encoder import with_pretrained

log = logging.getLogger(__name__)

_ALPHABET = "the alphabet"
_TUNING = "the scorer's weights"
_WIDEST_TUNING_BEAM = 256  # A wider one finds nearly the same words, and takes longer in proportion.


class _Stages:
    """One call's way through a build, in an output folder that it has to itself."""

    def __init__(self, build: Build) -> None:
        self._build = build
        self._output = build.output
        self._record = Record(build.output.record, build.output.folder)
        # Towers and mixed precision are for training.
        compute = replace(build.model.compute, towers=1, mixed_precision=False)
        self._trained = ModelSource(build.output.checkpoints, build.model.which, compute=compute)

    def run(self) -> BuildResult:
        source_alphabet = checks.check_source(self._build)
        chosen = choose_sets(self._build, self._record)
        self._build = build = self._build.on_sets(chosen.files)
        output = self._output
        alphabet = self._alphabet(source_alphabet)
        sets = checks.check_clips(build, alphabet)
        begins_round = self._note_training_clips(chosen, sets.train)
        self._build_scorer(alphabet)
        state = self._train(alphabet, begins_round)
        weights, features = self._weights()
        if not features.are_mfccs:  # Training has encoded the dev clips already.
            cache = build.train.data_for(features).loader.feature_cache
            self._build = build = replace(build, test=replace(build.test, feature_cache=cache))
        self._tune(weights, sets.dev)
        scorer, tuned = file_digest(output.scorer), read_scorer(output.scorer)
        suits_clients = suits_stock_clients(tuned)
        wanted = {
            WITH_CLOSED_SCORER: tuned.is_open and suits_clients and features.are_mfccs,
            IN_CONDITIONS: bool(build.train.data.dev_augment),
        }
        with BuildTests(build, self._record, self._trained, sets, state.training_speech) as tests:
            figures = tests.run(WITHOUT_SCORER, weights) + tests.run(WITH_SCORER, weights, scorer)
            for decoding, is_wanted in wanted.items():
                if is_wanted:
                    figures += tests.run(decoding, weights, scorer)
                else:
                    tests.remove_earlier_reports(decoding)
        exported = self._export(weights, scorer)
        package = package_name(build.export.card).module if PACKAGE in build.export.formats else ""
        paths = output.folder, output.checkpoints, output.scorer
        return BuildResult(*paths, exported, figures, state, suits_clients, package, not features.are_mfccs)

    def _note_training_clips(self, chosen: ChosenSets, clips: ClipSet) -> bool:
        """Whether a new round of training is to begin, as it is until the run has gone past the step of a change."""
        folder, record = Folder(self._output.checkpoints), self._record
        newest, noted = Catalog(folder).newest, record.values_of(CORPUS)
        changed_at = noted and noted["changed at"]
        if newest:
            is_asked, is_other = self._build.options.data_changed, newest.state.train_clips != clips.fingerprint
            # Only the checkpoint tells the clips of a run that `train` or an earlier release began.
            has_changed = record.inputs_of(CORPUS) != chosen.identity if noted else is_other
            if has_changed and not is_asked:
                raise UserError(
                    f"{self._output.folder} holds a run on other training clips, or on another share of them. To train "
                    "on these from where that run is, add --data_changed. For a new run, name another OUTPUT."
                )
            if has_changed or (is_other and is_asked):
                changed_at = newest.state.step
        chosen.trained.add(clips, chosen.speech)
        chosen.trained.save(folder)
        chosen.written.write_trained_on(clips)
        record.note(CORPUS, chosen.identity, Finished([self._output.trained_on], {"changed at": changed_at}))
        return bool(newest and newest.state.step == changed_at)

    def _alphabet(self, of_source: Optional[Alphabet]) -> Alphabet:
        request, path = self._build.model.request, self._output.alphabet
        if request.alphabet or request.bytes_output_mode:
            return request.new_model().alphabet
        begun = Catalog(Folder(self._output.checkpoints)).newest
        if begun:
            self._record.repeat_cautions(_ALPHABET)
            return begun.spec.alphabet
        if self._record.is_the_users(path):
            log.info("Alphabet: %s, as you have written it.", path)
            return read_alphabet(path)
        data = self._build.train.data
        manifests = [*data.train_files, *data.dev_files]
        alphabet = alphabet_from_manifests(manifests)
        if self._build.scorer.characters:  # which only an alphabet without a space can have
            alphabet = Alphabet(tuple(label for label in alphabet.labels if label != " "))
        if of_source and not of_source.unknown_characters("".join(alphabet.labels)):
            log.info("Alphabet: that of the checkpoint to fine-tune, which spells every transcript.")
            return of_source
        write_file(path, alphabet.to_text().encode("utf-8"))
        log.info("Wrote %s: %d labels.", path, alphabet.size)
        doubts = [*LabelCensus(manifests, alphabet).doubts(), *list_unspoken_labels(alphabet, self._build.corpus.train)]
        self._record.note(_ALPHABET, "", Finished([path]), ["\n".join(doubts)] if doubts else [])
        self._record.repeat_cautions(_ALPHABET)
        return alphabet

    def _build_scorer(self, alphabet: Alphabet) -> None:
        build, settings = self._build, self._build.scorer
        manifests = (*build.train.data.dev_files, *build.test.test_files)
        sentences = [sentence for path in manifests for sentence in read_manifest(path)[0].transcripts]

        def work() -> Finished:
            held_out = HeldOutSentences(sentences, alphabet, settings)
            # A manifest is empty if all its clips were held out.
            texts = [path for path, lines in zip(build.train.data.train_files, transcripts) if lines]
            try:
                for number, path in enumerate(build.texts, 1):
                    texts += without_held_out(path, held_out, os.path.join(self._output.text_copies, str(number)))
                build_scorer(replace(settings, text=tuple(texts)), alphabet)
            finally:
                shutil.rmtree(self._output.text_copies, ignore_errors=True)
            return Finished([settings.output])

        transcripts = [list(read_manifest(path)[0].transcripts) for path in build.train.data.train_files]
        texts = [file_digest(path) for path in shards((*build.texts, *settings.words))]
        self._record.once("the scorer", digest(settings, alphabet.labels, transcripts, texts, sentences), work)
        make_decoder(alphabet, replace(build.test.decoder, scorer_path=settings.output))  # to try its flags

    def _train(self, alphabet: Alphabet, begins_round: bool) -> RunState:
        """The trainer knows best where it stopped, so this is not in the record."""
        model = self._build.model
        request = model.request if alphabet.bytes_mode else replace(model.request, alphabet=alphabet)
        log.info("Next: the training.", extra=HEADLINE)
        options = replace(self._build.train.checkpoints, has_rounds=True)
        if begins_round:
            log.info("The clips have changed, so the schedule begins again from the run's weights.", extra=HEADLINE)
            options = replace(options, resume=False, load_train="auto")
        job = Job(
            replace(self._build.train, checkpoints=options),
            later_export=self._build.export,
            load_evaluate=model.which,
            model=request,
            compute=model.compute,
        )
        state = run_job(job).state
        assert state
        return state

    def _weights(self) -> Tuple[str, FeatureSettings]:
        """What tells the trained weights from any others, and their front end."""
        checkpoint = load_checkpoint(self._trained.path, self._trained.which, with_optimizer=False)
        return digest(checkpoint.state and checkpoint.state.run_id, checkpoint.entry.name), checkpoint.features

    def _job_on_the_model(self) -> Job:
        return Job(checkpoint=self._trained.path, load_evaluate=self._trained.which, compute=self._trained.compute)

    def _tune(self, weights: str, dev: str) -> None:
        build, output, data = self._build, self._output, self._build.train.data
        # A copy is tuned, so that lm.scorer is never one with untuned weights, and tuning always starts alike.
        copy = os.path.join(output.work, "tuned.scorer")
        decoder = replace(build.test.decoder, scorer_path=copy)
        narrower = replace(decoder, beam_width=min(decoder.beam_width, _WIDEST_TUNING_BEAM))
        sets = replace(
            build.test, test_files=data.dev_files, limit=data.limit_dev, reverse=data.reverse_dev, decoder=narrower
        )

        def work() -> Finished:
            shutil.copyfile(output.untuned_scorer, copy)
            tuned = tune_scorer(ScorerTuning(self._trained, sets, build.search, True, data.dev_augment))
            best = tuned.tuning.best
            say(f"Best params: lm_alpha={best.alpha} and lm_beta={best.beta} with WER={tuned.error_rate}")
            self._record.set_aside_if_the_users(output.scorer)
            os.replace(copy, output.scorer)
            return Finished([output.scorer])

        inputs = weights, dev, file_digest(output.untuned_scorer), decoder, build.search
        # A record from before --dev_augment has no place for it, and its scorer stays as it was tuned.
        is_older = self._record.inputs_of(_TUNING) == digest(*inputs)
        self._record.once(_TUNING, digest(*inputs) if is_older else digest(*inputs, data.dev_augment), work)

    def _export(self, weights: str, scorer: str) -> List[str]:
        settings = self._build.export

        def work() -> Finished:
            return Finished(run_job(replace(self._job_on_the_model(), export=settings)).exported)

        return list(
            self._record.once("the export", digest(weights, settings, settings.holds_scorer and scorer), work).files
        )


def run_build(build: Build, open_log: Callable[[str], None] = lambda path: None) -> BuildResult:
    """`open_log` gets the path for a log, once OUTPUT is known to be this build's to write."""
    checks.check_files(build)
    log.info("Writing to %s", build.output.folder)
    try:
        with filelock.FileLock(os.path.join(build.output.work, ".lock"), timeout=0), collected_cautions():
            open_log(build.output.log)
            build = replace(build, model=replace(build.model, request=with_pretrained(build.model.request)))
            checks.check_machine_and_export(build)
            return _Stages(build).run()
    except filelock.Timeout:
        raise UserError(f"Another build is writing to {build.output.folder}. Wait for it, or name another.") from None
