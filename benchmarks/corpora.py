"""Rebuild a corpus behind the README's figures from its public sources, as a folder that `build` takes.

    PYTHON -m benchmarks.corpora {russian,czech} CORPUS
    PYTHON -m benchmarks.corpora mboshi CORPUS [--checkout DIR]

CORPUS gets train.csv, dev.csv, test.csv and CREDITS.txt. Russian and Czech also get text.txt, the language's `fortunes`
package, for the scorer. Russian and Mboshi get more/new-voice-dev.csv and more/new-voice-test.csv, by a speaker who
is in no other set. What is downloaded stays in CORPUS/sources, with its terms, and is not fetched twice.

Russian (one reader) and Czech (the actors of a game) come from the packages of Debian 12, through `apt-get download`.
A transcript is the line's letters in lower case. Lines with digits or placeholders are left out. The CRC-32 of the
transcript, modulo 100, chooses the set (under 10 test, under 18 dev), so that no sentence is in two. The new Russian
voice is Asterisk's wide-band prompts of 4 to 25 words, in the order of their list: 100 for test, and the rest for dev.

Mboshi has a train and a dev part of its own, with no sentence in common. The clips of two speakers are ordered by the
CRC-32 of their transcripts. The first hour of that train part is ours, and its dev part is dealt in turn to dev and
test. The third speaker's clips in the dev part are the new voice's test set. Its dev set is that speaker's first 150
clips in the train part whose sentences the other two do not say there.

Russian and Czech have been run on the real packages, and give the clips and transcripts that were measured. Mboshi has
not been downloaded or run on its real source. It has been run on a stand-in that has the repository's layout and the
measured sets' transcripts, and gives those sets in their order.
"""

import argparse
import gzip
import os
import re
import sys
import unicodedata
import zlib
from pathlib import Path
from typing import Dict, Iterable, Iterator, List, NamedTuple, Optional

from benchmarks.public_sources import RATE, Repository, converted, debian_package
from deepspeech_training.corpus.manifests import CSV_COLUMNS, write_csv
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.audio.reading import write_wav

MBOSHI = Repository(
    "besacier/mboshi-french-parallel-corpus", "a8f9334e3211461d2f4d77da5660464eb76ac1a7", "full_corpus_newsplit"
)
MBOSHI_NEW_VOICE = "kouarata"
MBOSHI_CLIPS_IN_AN_HOUR = 1168

DEBIAN_TERMS = "Each package's terms are in sources/PACKAGE/usr/share/doc/PACKAGE/copyright.\n"
CREDITS = {
    "russian": "The reader: festvox-ru, by Nickolay V. Shmyrev (a BSD-like licence).\n"
    "The new voice: the Russian prompts of asterisk-core-sounds-ru (CC BY 3.0), decoded from G.722.\n"
    f"The text: fortunes-ru.\n{DEBIAN_TERMS}",
    "czech": "The speech: the dialogue of Fish Fillets NG, by ALTAR interactive (GPL-2).\n"
    f"The text: fortunes-cs.\n{DEBIAN_TERMS}",
    "mboshi": 'Recorded and transcribed by Godard et al., "A Very Low Resource Language Speech Corpus for\n'
    f'Computational Language Documentation Experiments" (LREC 2018): https://github.com/{MBOSHI.name}\n'
    "Its authors offer it for such experiments and their evaluation. It has no licence file, so do not pass it on.\n",
}

_FESTIVAL_PROMPT = re.compile(r'^\( (?P<name>\S+) "(?P<text>.*)" \)', re.MULTILINE)
_GAME_DIALOGUE = re.compile(
    r"""dialogId\( "(?P<name>[^"]+)", \s* "font_(?P<speaker>\w+)", .*? \) \s*
        dialogStr\( \s* "(?P<text>(?:\\.|[^"\\])*)" \s* \)""",
    re.DOTALL | re.VERBOSE,
)


class Utterance(NamedTuple):
    audio: Path
    text: str
    speaker: str

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.text.encode("utf-8"))


Sets = Dict[str, List[Utterance]]  # by the manifest's path in the corpus, less its extension


def letters_of(text: str) -> str:
    letters = (each if each.isalpha() else " " for each in unicodedata.normalize("NFC", text).lower())
    return " ".join("".join(letters).split())


def split_by_sentence(lines: Iterable[Utterance]) -> Sets:
    sets: Sets = {"train": [], "dev": [], "test": []}
    for line in lines:
        clip = line._replace(text=letters_of(line.text))
        # How a number or a placeholder was said is not written down.
        if clip.text and clip.audio.is_file() and not re.search(r"[0-9%\\]", line.text):
            bucket = clip.checksum % 100
            sets["train" if bucket >= 18 else "dev" if bucket >= 10 else "test"].append(clip)
    return sets


def russian_reader(sources: Path) -> Iterator[Utterance]:
    root = debian_package("festvox-ru", sources) / "festival/voices/russian/msu_ru_nsh_clunits"
    for prompt in _FESTIVAL_PROMPT.finditer((root / "etc/txt.done.data").read_text("utf-8")):
        unstressed = prompt["text"].replace("+", "")
        yield Utterance(root / "wav" / f"{prompt['name']}.wav", unstressed, "nsh")


def russian_new_voice(sources: Path, folder: Path) -> Sets:
    """Its clips are decoded into `folder`."""
    listing = debian_package("asterisk-core-sounds-ru", sources) / "doc/asterisk-core-sounds-ru/core-sounds-ru.txt.gz"
    sounds = debian_package("asterisk-core-sounds-ru-g722", sources) / "asterisk/sounds/ru_RU_f_IvrvoiceRU"
    folder.mkdir(parents=True, exist_ok=True)
    clips = []
    for line in gzip.decompress(listing.read_bytes()).decode("utf-8").splitlines():
        prompt = re.fullmatch(r"(\S+): ([а-яё ,.!?-]+)", line.strip(), re.IGNORECASE)
        if not prompt:
            continue
        source, text = sounds / f"{prompt[1]}.g722", letters_of(prompt[2])
        if source.is_file() and 4 <= len(text.split()) <= 25:
            clips.append(Utterance(folder / f"{prompt[1].replace('/', '-')}.wav", text, "ivr"))
            write_wav(str(clips[-1].audio), converted(source), RATE)
    return {"more/new-voice-dev": clips[100:], "more/new-voice-test": clips[:100]}


def czech_actors(sources: Path) -> Iterator[Utterance]:
    roots = [debian_package(name, sources) / "games/fillets-ng" for name in ("fillets-ng-data", "fillets-ng-data-cs")]
    scripts = [script for root in roots for script in root.glob("script/*/dialogs_cs.lua")]
    for script in sorted(scripts, key=lambda script: script.parent.name):
        for line in _GAME_DIALOGUE.finditer(script.read_text("utf-8")):
            audio = roots[1] / "sound" / script.parent.name / "cs" / f"{line['name']}.ogg"
            yield Utterance(audio, line["text"].replace("\\n", " "), line["speaker"])


def write_fortunes(language: str, sources: Path, target: Path) -> None:
    """One to a line, as written, without the name of its author."""
    folder = debian_package(f"fortunes-{language}", sources) / "games/fortunes" / language
    files = [path for path in sorted(folder.iterdir()) if path.is_file() and not path.is_symlink()]
    entries = [entry for path in files if path.suffix != ".dat" for entry in path.read_text("utf-8").split("\n%")]
    fortunes = (entry.partition("\t--")[0].split() for entry in entries)
    target.write_text("".join(" ".join(words) + "\n" for words in fortunes if words), "utf-8")


def _mboshi_part(folder: Path) -> List[Utterance]:
    """In the order of the files' names, each of which starts with its speaker's."""
    clips = [
        Utterance(audio, letters_of(audio.with_suffix(".mb.cleaned").read_text("utf-8")), audio.name.split("_")[0])
        for audio in sorted(folder.glob("*.wav"))
    ]
    if not clips:
        raise UserError(f"{folder} has no WAV files.")
    return clips


def mboshi(root: Path) -> Sets:
    train, dev = (_mboshi_part(root / MBOSHI.inner / part) for part in ("train", "dev"))

    def shuffled(clips: List[Utterance], new_voice: bool) -> List[Utterance]:
        chosen = (clip for clip in clips if (clip.speaker == MBOSHI_NEW_VOICE) == new_voice)
        return sorted(chosen, key=lambda clip: clip.checksum)

    trainable, held_out = shuffled(train, new_voice=False), shuffled(dev, new_voice=False)
    sentences = {clip.text for clip in trainable}
    return {
        "train": trainable[:MBOSHI_CLIPS_IN_AN_HOUR],
        "dev": held_out[0::2],
        "test": held_out[1::2],
        "more/new-voice-dev": [clip for clip in shuffled(train, new_voice=True) if clip.text not in sentences][:150],
        "more/new-voice-test": [clip for clip in dev if clip.speaker == MBOSHI_NEW_VOICE],
    }


def write_corpus(language: str, folder: Path, checkout: Optional[Path] = None) -> None:
    sources = folder / "sources"
    if language == "russian":
        sets = {**split_by_sentence(russian_reader(sources)), **russian_new_voice(sources, folder / "more/new-voice")}
        write_fortunes("ru", sources, folder / "text.txt")
    elif language == "czech":
        sets = split_by_sentence(czech_actors(sources))
        write_fortunes("cs", sources, folder / "text.txt")
    else:
        sets = mboshi(MBOSHI.checkout(checkout, sources))
    for name, clips in sets.items():
        manifest = folder / f"{name}.csv"
        manifest.parent.mkdir(parents=True, exist_ok=True)
        rows = [
            (os.path.relpath(audio.resolve(), manifest.parent.resolve()), audio.stat().st_size, text, speaker)
            for audio, text, speaker in clips
        ]
        write_csv(str(manifest), rows, (*CSV_COLUMNS, "speaker"))
        print(f"Wrote {manifest}: {len(rows)} clips.")
    (folder / "CREDITS.txt").write_text(CREDITS[language], "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("language", choices=CREDITS)
    parser.add_argument("corpus", type=Path, metavar="CORPUS")
    parser.add_argument("--checkout", type=Path, metavar="DIR", help=f"of {MBOSHI.name}, in place of its download")
    options = parser.parse_args()
    if options.checkout and options.language != "mboshi":
        parser.error("--checkout is for mboshi")
    try:
        write_corpus(options.language, options.corpus, options.checkout)
    except (UserError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
