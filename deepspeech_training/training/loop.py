"""The training loop, from the top down: the run, an epoch, a step."""

import datetime
import logging
import math
import time
from dataclasses import asdict, replace
from typing import Optional, Tuple

import numpy as np

from deepspeech_training.backends.tensorflow.failures import describe_batch, explaining_failures
from deepspeech_training.checkpoints import names
from deepspeech_training.checkpoints.load import read_checkpoint
from deepspeech_training.checkpoints.sidecar import DamagedCheckpoint, DevFigures, RunState
from deepspeech_training.checkpoints.store import RunStore
from deepspeech_training.cluster.ring import Ring
from deepspeech_training.cluster.team import ALONE
from deepspeech_training.errors import Interrupted, UserError, WorkerFailed
from deepspeech_training.io.progress import HEADLINE, RULE, Forecast, Overview, Progress, say
from deepspeech_training.operations import Arrays
from deepspeech_training.signals import Interruption
from deepspeech_training.spec import ModelRequest
from deepspeech_training.training import averaging, best, schedule
from deepspeech_training.training.baselines import Baseline, find_baselines
from deepspeech_training.training.data import DataWait, LoadedStep, TrainingData
from deepspeech_training.training.history import Epoch, History
from deepspeech_training.training.native_towers import AnyTowers
from deepspeech_training.training.saving import Saver
from deepspeech_training.training.settings import TrainSettings
from deepspeech_training.training.start import Start
from deepspeech_training.training.summaries import Summaries, summary_folder
from deepspeech_training.training.validation import Validation, faulty_clips

log = logging.getLogger(__name__)

MOST_SKIPS_IN_A_ROW = 10


class Loop:
    """The epochs and steps of one command, with their validation and saves.

    `state` always describes the weights that the towers hold, so that both can be saved between any two steps.

    On many machines, every worker runs this loop and learns every clip's loss, so all take the same decisions.
    """

    def __init__(
        self,
        settings: TrainSettings,
        data: TrainingData,
        towers: AnyTowers,
        store: RunStore,
        start: Start,
        ring: Optional[Ring] = None,
    ) -> None:
        self._settings, self._data, self._towers, self._store = settings, data, towers, store
        self._start, state = start, start.state
        self._ring, self._workers = ring, ring.team if ring else ALONE
        self._batches_in_a_step = self._workers.size * towers.count * settings.step.gradient_accumulation
        self._summaries = Summaries(summary_folder(settings, state.run_id))
        self._interruption = Interruption()
        self._validation = Validation(
            settings,
            data,
            store.spec.alphabet,
            towers,
            self._summaries,
            self._interruption,
            self._workers,
            bool(state.source),
        )
        self._saver = Saver(store, towers, settings.checkpoints)
        self._data_wait = DataWait(settings.data.loader)
        self._forecast = Forecast()
        self._overview = Overview("Training", settings.show_progress, is_main=True)
        self.state = state
        self._steps_from_start = None if self._epoch or state.position else 0  # a resumed command does not count them
        self._can_save = True

    def _fitted_to_data(self, state: RunState) -> RunState:
        plan = self._data.train.plan_identity(self._batches_in_a_step)
        dev_sets = self._data.dev_identity(self._settings.schedule.best_by)
        if state.position and state.plan != plan:
            log.warning("The training clips or their batches have changed, so the unfinished epoch starts again.")
            state = replace(state, position=0, loss_sum=0.0, loss_clips=0)
        if state.dev_sets != dev_sets:
            if state.best and best.same_clips(state.dev_sets, dev_sets):
                log.info("The best checkpoint is now chosen by another measure, or under other augmentations.")
            elif state.best:
                log.warning(
                    "The dev clips have changed, so the best so far (%s) does not count.", best.describe_best(state)
                )
            entry = self._store.newest_best(dev_sets.__eq__)
            unmeasured = replace(state.with_best(None), dev_sets=dev_sets, before=None, after=None)
            state = state.with_figures_of(entry.sidecar.state) if entry and entry.sidecar else unmeasured
            state = replace(state, stalled_epochs=0)
        if self._settings.checkpoints.has_rounds and not self._settings.checkpoints.resume:
            state = replace(state.with_best(None), after=None, stalled_epochs=0)
        if state.source and not state.before:  # Older checkpoints have no `after`.
            state = replace(state, after=state.best)
        return replace(state, plan=plan, train_clips=self._data.train.clips.fingerprint)

    @property
    def _epoch(self) -> int:
        """As printed: counted from 0 in each command."""
        return self.state.epoch - self.state.first_epoch

    def run(self, history: History) -> RunState:
        with self._summaries, self._interruption, self._saver:
            try:
                self._optimize(history)
            except (Interrupted, UserError, WorkerFailed, OSError):
                if self._can_save:
                    self._saver.save_on_the_way_out(self.state)
                raise
        return self.state

    def _optimize(self, history: History) -> None:
        self._store.record_beginning(self.state, self._saver.variables_writer(self.state))
        self.state = self._fitted_to_data(self.state)
        self._follow_chief({})
        if not schedule.is_finished(self.state, self._settings.schedule):
            if not self._settings.skip_batch_test:
                self._try_largest_batch()
            self._measure_baselines()
        self._start.variables.clear()
        self._validation.recall(self.state.best)
        self._saver.begin(self.state)
        log.info("STARTING Optimization")
        started = time.monotonic()
        with self._overview:
            while not schedule.is_finished(self.state, self._settings.schedule):
                self._train_epoch()
                ended = self._epoch, self.state.step, self._epoch_loss()
                dev = self._end_epoch()
                say(RULE)
                if self._workers.from_chief(history.add(Epoch(*ended, *dev or ()))):
                    self._saver.save_on_the_way_out(self.state)
                    break
            self._show_overview(self._epoch)
        if self._store.is_empty:
            self._saver.save(self.state)
            self._saver.wait()
        self._interruption.check()
        elapsed = datetime.timedelta(seconds=time.monotonic() - started)
        if self._settings.schedule.warmup_steps and self.state.warm_up_steps_left:
            level, left = self._settings.level_for("warmup_steps"), self.state.warm_up_steps_left
            log.log(level, "The rate never reached its peak: %d of --warmup_steps are left.", left)
        log.info("FINISHED optimization in %s%s", elapsed, "" if elapsed.microseconds else ".000000")

    def _follow_chief(self, variables: Arrays) -> None:
        """Only the chief sees the checkpoints. The others take its state, and any variables that it has loaded."""
        if self._ring:
            self.state = RunState(**self._workers.from_chief(asdict(self.state)))
            variables = self._ring.broadcast(variables)
            if variables and not self._workers.is_chief:
                self._towers.load(variables)

    def _try_largest_batch(self) -> None:
        planned = self._data.train
        step = planned.heaviest_step(self._workers.size * self._towers.count)
        batches = planned.loader.trial(self._workers.own(step))
        log.info("Trying the largest batch, %s. If memory runs out, it does so now.", describe_batch(batches[0]))
        self._gradients(LoadedStep(batches, 0, sum(map(len, step))))

    def _measure_baselines(self) -> None:
        """Each is saved if it is the best so far. An interruption here saves nothing else, and loses nothing."""
        baselines = find_baselines(self._start, self.state, self._store, self._settings) if self._store.writes else []
        are_sources = self._workers.from_chief([baseline.is_source for baseline in baselines])
        if baselines and self._store.is_empty and self.state.dropped_layers:
            self._store.save(names.LAST, self.state, self._saver.variables_writer(self.state))  # what a resume needs
        for is_source in are_sources:
            baseline = baselines.pop(0) if baselines else Baseline({}, self._start.spec, self.state)
            self._towers.load(self._ring.broadcast(baseline.variables) if self._ring else baseline.variables)
            subject = "The source" if is_source else "The earlier best"
            dev = self._validation.measure(subject)
            self.state, is_best = schedule.after_measuring(self.state, dev, self._settings.schedule, is_source)
            if is_best and self._store.writes:
                state = baseline.state.with_figures_of(self.state)
                state = replace(state, plan=self.state.plan, train_clips=self.state.train_clips)
                prefix = self._store.save_baseline(baseline.spec, state, self._saver.variables_writer(state))
                log.info("%s is the best so far, and is kept as %s", subject, prefix)
        if are_sources:
            self._towers.load(self._start.variables)

    def _train_epoch(self) -> None:
        planned, epoch, done = self._data.train, self._epoch, self.state.position
        plan = planned.plan(self.state.epoch, self._batches_in_a_step)
        clock = (epoch / self._settings.schedule.epochs, (epoch + 1) / self._settings.schedule.epochs)
        seconds_left = sum(map(planned.seconds_of, plan[done:]))
        if not self._settings.show_progress:
            log.info("Training epoch %d...", epoch)
        title = f"Epoch {epoch} | {'Training':>10}"
        with Progress(title, seconds_left, self._settings.show_progress, steps_done=done) as progress:
            loaded_steps = planned.loaded_steps(
                plan, self._workers, self.state.epoch, done, clock, self._towers.stages_input
            )
            for loaded in self._data_wait.timed(loaded_steps):
                self._train_step(loaded, len(plan))
                progress.step(loaded.step_seconds, self._epoch_loss())
                self._saver.after_step(self.state)
                epochs_done = epoch + self.state.position / len(plan)
                self._forecast.note(self._settings.schedule.epochs - epochs_done)
                self._show_overview(epochs_done)
                self._look_at_dev_early()
        log.info("Finished training epoch %d - loss: %f", epoch, self._epoch_loss())
        self._summaries.add("train", self.state.step, epoch_loss=self._epoch_loss())

    def _show_overview(self, epochs_done: float) -> None:
        epochs = self._settings.schedule.epochs
        place = f"epoch {math.ceil(epochs_done)} of {epochs}"
        self._overview.show(epochs_done / max(epochs, 1), place, self._validation.latest)

    def _look_at_dev_early(self) -> None:
        rules = self._settings.schedule
        if self._steps_from_start is None:
            return
        self._steps_from_start += 1
        if self._steps_from_start == rules.first_dev_step and self._epoch < rules.validate_every and self._data.dev:
            self._validation.measure(f"First look, after {self._steps_from_start} steps,")

    def _epoch_loss(self) -> float:
        return self.state.loss_sum / self.state.loss_clips if self.state.loss_clips else math.nan

    def _gradients(self, loaded: LoadedStep) -> Tuple[np.ndarray, float]:
        """The losses of the whole step's clips, and the norm of its gradient, which the towers hold."""
        arguments = loaded.batches, self._settings.seed, self.state.step, self.state.loss_scale, loaded

        def work() -> Tuple[np.ndarray, float]:
            losses, norm = self._towers.compute_gradients(*arguments)
            if not self._ring:
                return losses, norm
            losses = np.array(self._workers.concatenate(losses.tolist()))
            return losses, self._towers.exchange_gradients(self._ring.sum)

        size_flag = "--train_batch_seconds" if self._settings.data.plan.batch_seconds else "--train_batch_size"
        with explaining_failures(loaded.batches, size_flag):
            return self._interruption.abandonable(work)

    def _train_step(self, loaded: LoadedStep, epoch_steps: int) -> None:
        before = self.state
        losses, norm = self._gradients(loaded)
        # In float16, a gradient that overflows under a finite loss only means that the loss scale is too high.
        while self._towers.scales_loss and np.isfinite(losses).all() and not math.isfinite(norm):
            if self.state.loss_scale <= 1:
                break
            self.state = schedule.after_overflow(self.state)
            losses, norm = self._gradients(loaded)
        if not (np.isfinite(losses).all() and math.isfinite(norm)):
            self.state = before  # no loss scale would have helped
            clip_ids = faulty_clips(loaded.batches, losses, self._workers)
            self._skip_step(clip_ids, most_skips=min(MOST_SKIPS_IN_A_ROW, max(epoch_steps, 3)))
            return
        rate = schedule.step_learning_rate(self.state, self._settings.schedule, epoch_steps)
        self._towers.apply_gradients(rate, norm)
        self.state = schedule.after_update(self.state, float(losses.sum()), len(losses), self._towers.scales_loss)
        if self._settings.step.average_weights:
            self.state, gain = averaging.next_gain(self.state, self._settings.step.average_weights * epoch_steps)
            if gain:
                self._towers.update_average(gain)
        self._summaries.add("train", self.state.step, step_loss=losses.mean(), learning_rate=rate, gradient_norm=norm)

    def _skip_step(self, clip_ids: str, most_skips: int) -> None:
        log.error("A step is skipped. These clips gave a non-finite gradient or loss: %s", clip_ids)
        self.state = schedule.after_skip(self.state)
        if self.state.skipped_in_a_row >= most_skips:
            self._can_save = False
            way_back = self._workers.from_chief("best" if self._saver.best() else "init")
            raise UserError(
                f"Training stops: {self.state.skipped_in_a_row} steps in a row were not finite, and were skipped.\n"
                "If the loss was rising before, the weights have diverged: lower --learning_rate, and go back with "
                f"--load_train {way_back} --noresume.\n"
                "If not, try milder --augment, and run `deepspeech-training doctor`."
            )

    def _end_epoch(self) -> Optional[DevFigures]:
        epoch, rules = self._epoch, self._settings.schedule
        if not schedule.validates(self.state, rules):
            self.state = schedule.after_epoch(self.state, None, rules).state
            return None
        dev = self._validation.after_epoch(epoch, self.state.step)
        verdict = schedule.after_epoch(self.state, dev, rules)
        # Until the rollback is done, the new state does not describe the weights.
        self._can_save = False
        self.state = verdict.state
        restored = self._return_to_best() if verdict.is_plateau and not verdict.is_best else {}
        if verdict.is_plateau:
            log.info("Encountered a plateau, reducing learning rate to %g", self.state.learning_rate)
        self._saver.save(self.state, verdict.is_best)
        self._can_save = True
        self._follow_chief(restored)
        if schedule.is_finished(self.state, rules):
            self._saver.wait()
        if self.state.stopped_early:
            by = f" by {rules.es_min_delta:g}" if rules.best_by == "loss" else ""
            stall = f"{best.measure_name(rules.best_by)} has not fallen{by}"
            log.info(
                "Early stop triggered after epoch %d: the dev %s in %d epochs.",
                epoch,
                stall,
                self.state.stalled_epochs,
                extra=HEADLINE,
            )
        return dev

    def _return_to_best(self) -> Arrays:
        """Gives the variables that it has loaded, if any."""
        entry = self._saver.best()
        if entry is None:
            return {}
        try:
            checkpoint = read_checkpoint(self._store.folder, entry, ModelRequest())
        except DamagedCheckpoint as error:
            log.warning("%s\nTraining goes on from the present weights.", error)
            return {}
        log.info("Loading best validating checkpoint from %s", checkpoint.prefix)
        filled = checkpoint.state.average_mass if checkpoint.state and self._settings.step.average_weights else 0.0
        self.state = replace(self.state, average_mass=filled)
        variables = averaging.variables_to_go_on(checkpoint.mapped, self.state)
        self._towers.load(dict(variables))
        return variables
