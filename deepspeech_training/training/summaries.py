"""TensorBoard curves, in `train/`, `dev/` and `metrics/` under the summary folder."""

import contextlib
import logging
import os
import posixpath
import re
import socket
import tempfile
import time
from typing import Dict, Tuple

from deepspeech_training.checkpoints.catalog import folder_for_saving
from deepspeech_training.io.storage import absolute
from deepspeech_training.runtime.base.files import filesystem, is_remote
from deepspeech_training.tf_compat import tf
from deepspeech_training.training.settings import TrainSettings

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_FLUSHES = 30


def summary_folder(settings: TrainSettings, run_id: str) -> str:
    """TensorBoard draws all that is in one folder as one curve, so a shared folder gets another for each run.

    That is named after the checkpoint folder, for people, and after the run, whose checkpoints carry its ID.
    """
    if not (settings.summary_dir and settings.summary_dir_is_shared):
        return settings.summary_dir
    save_dir = absolute(folder_for_saving(settings.checkpoints.save_dir))
    name = f"{os.path.basename(save_dir.rstrip('/'))[:50]}-{run_id[:8]}"
    return os.path.join(settings.summary_dir, re.sub(r"[^\w-]+", "_", name))


class Summaries:
    """Writes in the caller's thread. Curves are never worth a run: if they cannot be written, it says so and stops."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._file_name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}.{os.getpid()}"
        self._writers: Dict[str, Tuple[tf.io.TFRecordWriter, str]] = {}
        self._cleanup = contextlib.ExitStack()
        self._flushed = time.monotonic()

    def __enter__(self) -> "Summaries":
        if self._directory:
            log.info("TensorBoard folder: %s", self._directory)
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            with self._cleanup:
                self._flush()
        except Exception as error:
            self._give_up(error)

    def _writer(self, phase: str) -> tf.io.TFRecordWriter:
        if phase not in self._writers:
            remote = is_remote(self._directory)
            local = self._cleanup.enter_context(tempfile.TemporaryDirectory()) if remote else self._directory
            os.makedirs(os.path.join(local, phase), exist_ok=True)
            path = os.path.join(local, phase, self._file_name)
            writer = self._cleanup.enter_context(tf.io.TFRecordWriter(path))
            writer.write(tf.Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
            self._writers[phase] = writer, path
        return self._writers[phase][0]

    def _flush(self) -> None:
        self._flushed = time.monotonic()
        for phase, (writer, path) in self._writers.items():
            writer.flush()
            if is_remote(self._directory):
                files, folder = filesystem(posixpath.join(self._directory, phase))
                files.makedirs(folder, exist_ok=True)
                files.put_file(path, posixpath.join(folder, self._file_name))

    def add(self, phase: str, step: int, **scalars: float) -> None:
        if not self._directory:
            return
        values = [tf.Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        event = tf.Event(wall_time=time.time(), step=step, summary=tf.Summary(value=values))
        try:
            self._writer(phase).write(event.SerializeToString())
            if time.monotonic() - self._flushed >= _SECONDS_BETWEEN_FLUSHES:
                self._flush()
        except Exception as error:  # A remote folder's driver raises errors of its own kinds.
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        if self._directory:
            log.warning("No more curves are written to --summary_dir %s: %s", self._directory, error)
        self._directory = ""
