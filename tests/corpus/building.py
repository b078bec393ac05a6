"""The part of `build` that chooses the sets, with no training."""

from pathlib import Path
from types import SimpleNamespace

from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.corpus.measure import measure
from deepspeech_training.flags.building import BUILDING, build_from_flags
from deepspeech_training.flags.parser import parse_flags
from deepspeech_training.io.folder import Folder
from deepspeech_training.jobs.building import trained
from deepspeech_training.jobs.building.record import Record
from deepspeech_training.jobs.building.sets import choose_sets


def choose(data, output, *flags):
    build = build_from_flags(str(data), str(output), parse_flags(list(map(str, flags)), BUILDING.table))
    return choose_sets(build, Record(build.output.record, build.output.folder))


def texts(chosen):
    """The transcripts of each set, sorted."""
    return {
        name: sorted(text for path in paths for text in read_manifest(path)[0].transcripts)
        for name, paths in chosen.files.items()
    }


def stand_in_runs(monkeypatch):
    """Any folder of checkpoints that is there counts as holding a run."""
    monkeypatch.setattr(trained, "Catalog", lambda folder: SimpleNamespace(holds_run=folder.exists()))


def note_training(chosen, output):
    for path in chosen.files["train"]:
        chosen.trained.add(measure(read_manifest(path)[0])[0], chosen.speech)
    chosen.trained.save(Folder(str(Path(output, "checkpoints"))))
