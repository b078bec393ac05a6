"""Random sequences of commands, edits, renames and kills, with the three rules checked after each step.

A clip is traced to its sentence by finding its samples in the recordings, so nothing here trusts the corpus's memory.
"""

import csv
import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
import soundfile

from deepspeech_training.cli.main import main
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.errors import UserError
from deepspeech_training.labelling import job
from tests import tones
from tests.aligning.readings import printed, prose
from tests.corpus.building import choose, note_training, stand_in_runs
from tests.labelling.test_label_command import ScriptedTeacher

pytestmark = pytest.mark.slow


SPEAKERS, SENTENCES_EACH, PAUSE = 7, 3, 2.0
MODEL, ALIGNED, PERSON = range(3)


class Killed(BaseException):
    pass


def clock(seconds):
    return f"00:00:{seconds:06.3f}".replace(".", ",")


class World:
    """The user's folders, and what the user may expect of them. A sentence goes by its true text."""

    def __init__(self, folder, checkpoint, chance, monkeypatch):
        self.folder, self.checkpoint, self.chance, self.monkeypatch = folder, checkpoint, chance, monkeypatch
        self.source, self.corpus = folder / "rec", folder / "corpus"
        self.recordings, self.waiting = [], prose(SPEAKERS * SENTENCES_EACH, letters="abc", words=(3, 4))
        self.imported, self.best_origin = set(), {}
        self.corrected, self.removed = {}, {}
        self.held_out, self.trained, self.clips = {}, set(), {}
        for _ in range(4):
            self.add_speaker()

    @property
    def sentences(self):
        return [text for _, cues in self.recordings for _, _, text in cues]

    def add_speaker(self):
        texts, self.waiting = self.waiting[:SENTENCES_EACH], self.waiting[SENTENCES_EACH:]
        if not texts:
            return
        path = self.source / f"speaker{len(self.recordings)}/day.wav"
        tones.record(path, *(part for text in texts for part in (PAUSE, text)), PAUSE)
        samples, cues, end = soundfile.read(str(path), dtype="int16")[0], [], 0.0
        samples = samples + self.chance.choices(range(8), k=len(samples))  # so that no two stretches are alike
        soundfile.write(str(path), samples.astype("int16"), tones.RATE)
        for text in texts:
            cues.append((end + PAUSE, end + PAUSE + len(text) * tones.LETTER, text))
            end = cues[-1][1]
        path.with_suffix(".txt").write_text(printed(texts))
        path.with_suffix(".srt").write_text("".join(f"{clock(a)} --> {clock(b)}\n{text}\n\n" for a, b, text in cues))
        self.recordings.append((samples.astype("int16").tobytes(), cues))

    def sentence_of(self, path):
        if path not in self.clips:
            clip = soundfile.read(str(path), dtype="int16")[0].tobytes()
            ((at, cues),) = [(sound.find(clip), cues) for sound, cues in self.recordings if clip in sound]
            start, end = at / 2 / tones.RATE, (at + len(clip)) / 2 / tones.RATE
            (self.clips[path],) = [text for first, last, text in cues if first < end and start < last]
        return self.clips[path]

    def command(self, origin):
        arguments = {
            PERSON: ["import", "folder"],
            ALIGNED: ["align", "--model", str(self.checkpoint)],
            MODEL: ["label", "--teacher", "a/b", "--language", "en", "--vad_aggressiveness", self.chance.choice("23")],
        }[origin]
        for sentence in self.sentences:
            self.best_origin[sentence] = max(origin, self.best_origin.get(sentence, origin))
        assert main([*arguments, str(self.source), str(self.corpus)]) == 0
        self.imported.update(self.sentences if origin == PERSON else ())

    def do_import(self):
        self.command(PERSON)

    def align(self):
        self.command(ALIGNED)

    def label(self):
        self.command(MODEL)

    def kill(self):
        """As a command is about to put one of the manifests, or of the memory's files, into place."""
        replace, left = os.replace, [self.chance.randrange(9)]

        def dying(source, target):
            if not str(target).endswith(".wav"):
                left[0] -= 1
                if left[0] < 0:
                    raise Killed
            replace(source, target)

        self.add_speaker()
        with self.monkeypatch.context() as patch:
            patch.setattr(os, "replace", dying)
            with suppress(Killed):
                self.command(self.chance.choice([PERSON, PERSON, ALIGNED, MODEL]))

    def edit(self, removes=False):
        tables = {
            path: list(csv.DictReader(path.read_text().splitlines())) for path in sorted(self.corpus.glob("*.csv"))
        }
        choices = [(path, row) for path, rows in tables.items() for row in rows]
        touched = {*self.corrected, *self.removed}
        choices = [each for each in choices if self.sentence_of(self.corpus / each[1]["wav_filename"]) not in touched]
        if not choices:
            return
        path, row = self.chance.choice(choices)
        sentence = self.sentence_of(self.corpus / row["wav_filename"])
        if removes:
            tables[path].remove(row)
            self.removed[sentence] = {"labelled": MODEL, "aligned": ALIGNED}.get(path.stem, PERSON)
        else:
            row["transcript"] = self.corrected[sentence] = f"mended {sentence}"[:12]
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(row), quoting=self.chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
            writer.writeheader()
            writer.writerows(sorted(tables[path], key=lambda row: row["transcript"]))

    def remove(self):
        self.edit(removes=True)

    def rename(self):
        """A recording gets another name and container, or the whole source another name."""
        name = f"n{self.chance.randrange(10**6)}"
        if self.chance.random() < 0.3:
            self.source = Path(shutil.move(str(self.source), str(self.folder / name)))
            return
        for path in list(self.chance.choice(sorted(self.source.iterdir())).iterdir()):
            if path.suffix in (".wav", ".flac"):
                soundfile.write(str(path.with_name(f"{name}.flac")), *soundfile.read(str(path), dtype="int16"))
                path.unlink()
            else:
                path.rename(path.with_name(name + path.suffix))

    def sets(self, output, *flags):
        """Each set's sentences with their texts; None where `build` rightly refuses."""
        try:
            self.chosen = choose(self.corpus, self.folder / output, "--nocompare_sound", *flags)
        except UserError as error:
            assert "Run it again" in str(error) or "trained on too much" in str(error)
            return None
        clips = {
            name: [read_clips([path]) for path in paths if has_rows(path)] for name, paths in self.chosen.files.items()
        }
        rows = {name: [clip for part in parts for clip in part] for name, parts in clips.items()}
        return {name: [(self.sentence_of(Path(clip.id)), clip.transcript) for clip in rows[name]] for name in rows}

    def build(self):
        """In one OUTPUT, now and then with a test set of the user's choosing."""
        flags = self.chance.choice([[], [], ["--test_split=0.2"], ["--dev_split=0.1"]])
        sets = self.sets("result", *flags)
        if sets:
            training, *others = ({sentence for sentence, _ in sets[name]} for name in ("train", "dev", "test"))
            self.trained |= training
            assert all(others) and self.trained.isdisjoint(set.union(*others))
            note_training(self.chosen, self.folder / "result")

    def check(self):
        shutil.rmtree(self.folder / "trial", ignore_errors=True)
        sets = self.sets("trial")
        if not sets:
            return
        rows = [row for name in sets for row in sets[name]]
        texts = dict(rows)
        assert len(texts) == len(rows)  # No speech is there twice, so none is in two sets.
        for sentence, text in texts.items():
            assert text == self.corrected.get(sentence, sentence if sentence in self.imported else text)
            assert self.removed.get(sentence, -1) < self.best_origin[sentence]
        gone = {sentence for sentence, origin in self.removed.items() if origin == PERSON}
        assert {*self.imported, *self.corrected} - gone <= set(texts)
        for name in ("dev", "test"):
            listed = {
                self.sentence_of(Path(clip.id))
                for path in self.corpus.glob(f"*-{name}.csv")
                if has_rows(path)
                for clip in read_clips([str(path)])
            }
            if listed or name in self.held_out:
                first = self.held_out.setdefault(name, listed) - gone
                assert not first or first == {sentence for sentence, _ in sets[name]}


def has_rows(path):
    return len(Path(path).read_text().splitlines()) > 1


@pytest.mark.parametrize("seed", range(int(os.environ.get("DEEPSPEECH_CORPUS_SEEDS", 4))))
def test_the_rules_hold_after_every_step(seed, checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "_open_labeller", lambda settings: ScriptedTeacher())
    stand_in_runs(monkeypatch)
    chance = random.Random(seed)
    world = World(tmp_path, checkpoint, chance, monkeypatch)
    commands = ["do_import", "align", "label"]
    steps = [*commands * 2, *["edit", "remove", "rename", "kill", "build"] * 2, "edit", "add_speaker"]
    for step in [commands[seed % 3], *chance.sample(steps, len(steps))]:
        print("Step:", step)
        getattr(world, step)()
        world.check()
