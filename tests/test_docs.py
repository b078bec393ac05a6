"""The manual's examples run as they are printed, and its links, flags and names exist."""

import contextlib
import importlib
import io
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pympi
import pytest
import soundfile

from deepspeech_training import network
from deepspeech_training.cli.main import COMMANDS, main
from deepspeech_training.export import package
from deepspeech_training.feeding.augment.grammar import KINDS
from deepspeech_training.util.text import levenshtein
from tests import tones
from tests.aligning.readings import printed, prose, with_pauses
from tests.trainer import ROOT, write_tone_corpus, write_variables

pytestmark = pytest.mark.slow


MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The examples of a page may use the files of the pages before it.
READING_ORDER = "README walkthrough field-work fine-tuning shipping migrating data training recognition interfaces api"
READING_ORDER += " voice-commands"
NOT_RUN = "# Not run by the tests: "
OUR_COMMAND = r"(?:deepspeech-training|python -m deepspeech_training)"
PRINTED_ADDRESS = "127.0.0.1:2700"

# These follow an example's own flags, to make it quick. At one tempo, the model may learn its clips by heart.
NARROW = "--beam_width 8"
SMALL = "--n_hidden 32 --train_batch_size 4 --warmup_steps 5 --validate_every 10"
TEMPO = "--augment tempo[factor=1~0.15,domain=features] --dev_augment="
PLAIN = f"{TEMPO} --weight_decay 0 --dropout_rate 0.1 --learning_rate 0.01"
QUICK = {
    "build": f"{SMALL} {PLAIN} {NARROW} --epochs 40 --n_trials 2",
    "train --recipe": f"{SMALL} --epochs 1",
    "tune": f"{NARROW} --n_trials 2",
    **dict.fromkeys(("evaluate", "label", "transcribe"), NARROW),
}


class Example(NamedTuple):
    page: str
    language: str
    code: str

    @property
    def commands(self):
        return [line for line in self.code.replace("\\\n", " ").splitlines() if not line.startswith("#")]


def examples():
    for page in MANUAL:
        for language, code in re.findall(r"^ *```(.*)\n((?:.*\n)*?) *```$", page.read_text("utf-8"), re.MULTILINE):
            yield Example(page.stem, language, code)


def outcome(function, *arguments):
    """The exit status of a command that runs in this process, and all that it prints."""
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            status = function(*arguments)
        except SystemExit as ending:
            status = ending.code
    return status or 0, output.getvalue()


def write_elan(path, sentences, is_transcribed=True):
    """A recording, and beside it an annotation for each of its sentences."""
    tones.record(path, 0.6, *with_pauses(sentences))
    elan = pympi.Eaf()
    elan.remove_tier("default")
    elan.add_tier("tx@ANN")
    start = 600
    for sentence in sentences:
        end = start + round(len(sentence) * tones.LETTER * 1000)
        elan.add_annotation("tx@ANN", start - 200, end + 200, printed([sentence]) if is_transcribed else "")
        start = end + 600
    elan.to_file(str(path.with_suffix(".eaf")))


def write_inputs():
    """What the manual's reader brings, in the language of tones. Gives the text of clip.wav."""
    sentences = iter(dict.fromkeys(prose(400, letters="abc", words=(2, 4))))

    def take(count):
        return [next(sentences) for _ in range(count)]

    for day in range(10):
        write_elan(Path(f"recordings/day{day}.wav"), take(4))
    write_elan(Path("round2/dialogue.wav"), take(2), is_transcribed=False)
    for name in "untranscribed/radio.wav", "round2/talk.wav":
        tones.record(Path(name), 0.6, *with_pauses(take(2), 2))
    chapter = take(8)
    tones.record(Path("readings/chapter1.wav"), 0.6, *with_pauses(chapter))
    Path("readings/chapter1.txt").write_text(printed(chapter))
    rows = ["Recording,Said"]
    for number, sentence in enumerate(take(10)):
        path = tones.record(Path(f"own-words/{number}.wav"), 0.2, sentence, 0.2)
        path.with_suffix(".txt").write_text(sentence)
        rows.append(f"{path},{sentence}")
    Path("list.csv").write_text("\n".join(rows))
    (spoken,) = take(1)
    samples, rate = soundfile.read(tones.record(Path("clip.wav"), 0.2, spoken, 0.2))
    # At the highest bitrate, since a model that never heard noise is thrown by coding noise.
    soundfile.write("talk.mp3", samples, rate, compression_level=0, bitrate_mode="CONSTANT")
    Path("books.txt").write_text(printed([spoken, *take(50)]))
    Path("notes.txt").write_text(printed(take(10)))
    Path("phrases.txt").write_text(f"{{said}} = {spoken}\n{{said}} -> greeting\n")
    Path("commands.csv").write_text(f"wav_filename,wav_filesize,transcript\nclip.wav,0,{spoken}\n{path},0,{sentence}\n")
    Path("names.txt").write_text("abba\ncaba\n")
    tones.record(Path("noise/hiss.wav"), 3)
    for seed, name in enumerate(("train", "dev", "test")):
        write_tone_corpus(Path(), name, 3, seed)
    write_variables(Path("old-checkpoint/train-1").absolute(), tones.weights())
    shutil.copy(ROOT / "DeepSpeech.py", ".")
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("browser"))
    return spoken


class Reader:
    """Types the examples into one folder. All but pip and the servers run in this process, which is quicker."""

    def __init__(self, patch, stack):
        self.patch, self.stack = patch, stack
        self.site = os.path.abspath("site")
        self.address = PRINTED_ADDRESS
        self.names = {}

    def follow(self, example):
        if example.language == "python":
            exec(example.code.replace(PRINTED_ADDRESS, self.address), self.names.setdefault(example.page, {}))
            return
        for command in example.commands:
            status, output = outcome(self.type, command)
            print(f"$ {command}\n{output}")
            assert status == 0, f"{example.page}: {command}\n{output}"

    def type(self, command):
        command = re.sub(f"^{OUR_COMMAND}", "python -m deepspeech_training", command)
        command += "".join(f" {flags}" for start, flags in QUICK.items() if f"_training {start} " in command)
        program, *words = shlex.split(command, comments=True)
        if program == "curl":
            address = [word.replace(PRINTED_ADDRESS, self.address) for word in words]
            print(subprocess.check_output([program, "--fail", "--silent", *address], text=True))
            return
        assert program == "python"
        if words[:3] == ["-m", "pip", "install"]:
            offline = "--no-deps", "--no-index", "--ignore-requires-python"  # A wheel asks for 3.9, but runs on 3.7.
            subprocess.run([sys.executable, *words, *offline, "--target", self.site], check=True)
            self.patch.syspath_prepend(self.site)
        elif "serve" in words:
            self.serve(words)
        elif words[0] == "-m":
            self.patch.setattr(sys, "argv", words[1:])
            runpy.run_module(words[1], run_name="__main__")
        else:
            self.patch.setattr(sys, "argv", words)
            runpy.run_path(words[0], run_name="__main__")

    def serve(self, words):
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), self.site])}
        command = [sys.executable, *("0" if word == "10300" else word for word in words), "--port", "0"]
        server = self.stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment))
        self.stack.callback(server.kill)
        listening = next((line for line in server.stdout if line.startswith("Listening on")), "")
        assert listening, "The server did not start."
        self.address = re.search(r"ws://([\d.]+:\d+)", listening)[1]


def test_the_examples_run_one_after_another(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(package, "try_package", lambda *arguments: 0.0)  # The examples run the package themselves.
    spoken = write_inputs()
    runnable = [each for each in examples() if each.language in ("sh", "python") and not each.code.startswith(NOT_RUN)]
    runnable = [each for each in runnable if each.page != "encoder"]  # tests/teachers runs those, with PyTorch.
    with contextlib.ExitStack() as stack:
        stack.callback(network.NETWORKS.pop, "two_lstms", None)
        reader = Reader(monkeypatch, stack)
        for example in sorted(runnable, key=lambda example: READING_ORDER.split().index(example.page)):
            reader.follow(example)

    subtitles = re.findall(r"^[abc ]+$", Path("talk.srt").read_text("utf-8"), re.MULTILINE)
    from_server = re.findall(r"'text': '([abc ]+)'", capsys.readouterr().out)
    for heard in " ".join(subtitles), from_server[-1], reader.names["interfaces"]["text"]:
        # So short a training leaves a few mistakes with some seeds and processors.
        assert levenshtein(heard, spoken) < len(spoken) / 2
    trained_on = Path("result/sets/trained-on.csv").read_text("utf-8")
    assert all(f"{source}-wav" in trained_on for source in ("recordings", "labelled", "round2", "aligned"))


def test_every_block_names_its_language_and_few_are_not_run():
    assert {example.language for example in examples()} <= {"sh", "python", "text", "json", "nginx", "html"}
    assert sum(example.code.startswith(NOT_RUN) for example in examples()) <= 8


def test_the_examples_that_are_not_run_have_flags_that_parse():
    """A last flag that no command has stops each before it does any work. It must be the only complaint."""
    commands = [line for each in examples() if each.code.startswith(NOT_RUN) for line in each.commands]
    found = [re.search(rf"(?:^|\s){OUR_COMMAND} (\w+ .*)", command) for command in commands]
    assert any(found)
    for match in filter(None, found):
        words = shlex.split(match[1], comments=True)
        status, output = outcome(main, [*words, "--xyzzy"])
        (complaint,) = (line for line in output.splitlines() if "xyzzy" in line)
        assert status != 0 and not [word for word in words if word.startswith("--") and word in complaint]


def test_every_flag_in_the_text_exists():
    kinds = ("folder", "table", "librispeech")
    commands = [*([name] for name in COMMANDS if name != "import"), *(["import", kind] for kind in kinds)]
    helps = "".join(outcome(main, [*command, "--helpfull", "--help"])[1] for command in commands)
    known = {"help", "helpfull", "flagfile", *re.findall(r"--(\w+)", helps)}
    of_other_programs = [
        "input_txt",
        "arpa_order",
        "arpa_prune",
        "package",
        "alphabet",
        "force_bytes_output_mode",
        "wait",
    ]
    text = "".join(re.sub(r"(?s)```.*?```", "", page.read_text("utf-8")) for page in MANUAL if page.stem != "flags")
    named = set(re.findall(r"[` ]--(\w+)", text))
    assert named - known - {f"no{name}" for name in known} <= set(of_other_programs)


def test_the_table_of_augmentations_has_each_with_its_defaults():
    section = (ROOT / "docs/training.md").read_text("utf-8").partition("## Augmentation")[2]
    rows = re.findall(r"^\| (`.*?) \| `(.*?)`", section, re.MULTILINE)
    shown = {
        name: dict(re.findall(r"(\w+)=([^,]+)", keys)) for names, keys in rows for name in re.findall(r"\w+", names)
    }
    assert shown.keys() == KINDS.keys()
    for name, defaults in shown.items():
        assert defaults == {key: each.default for key, each in KINDS[name].keys.items() if key != "max_time"}


def test_the_lower_levels_of_the_api_page_are_where_it_says():
    section = (ROOT / "docs/api.md").read_text("utf-8").partition("## Lower levels")[2]
    names = re.findall(r"`(\w[\w.]*)\.(\w+)`", section)
    assert len(names) > 10
    for module, name in names:
        assert hasattr(importlib.import_module(f"deepspeech_training.{module}"), name)


def test_the_manual_stays_short():
    assert sum(len(page.read_text("utf-8").split()) for page in MANUAL if page.stem != "flags") <= 24_000


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*MANUAL, ROOT / "CHANGELOG.md"]:
        for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if target.is_file() else []
            anchors = {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
            if not target.exists() or (heading and heading not in anchors):
                broken.append(f"{page.name}: {path}#{heading}")
    assert broken == []


def test_every_page_that_the_code_mentions_exists():
    folders = "deepspeech_training", "benchmarks", "bin", "examples", "tests"
    files = [
        path for folder in folders for kind in ("py", "flags", "sh") for path in (ROOT / folder).rglob(f"*.{kind}")
    ]
    mentions = {
        (str(path.relative_to(ROOT)), page)
        for path in (*files, ROOT / "Dockerfile")
        for page in re.findall(r"docs/[\w-]+\.md", path.read_text("utf-8"))
    }
    missing = {(path, page) for path, page in mentions if not (ROOT / page).exists()}
    assert len(mentions) > 5 and missing == set()
