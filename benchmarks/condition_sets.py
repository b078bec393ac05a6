"""Rebuild a corpus's dev and test sets by telephone, in noise, in a room and quiet. Never train on these sounds.

    PYTHON -m benchmarks.condition_sets CORPUS [--blanket DIR] [--ir_library DIR] [--downloads DIR]

CORPUS has dev.csv and test.csv. CORPUS/conditions gets a folder for each, with telephone.csv, noise.csv, room.csv and
quiet.csv; nonspeech/, with the noises, traffic and music alone; and CREDITS.txt. Nothing is random.

    telephone   300 to 3400 Hz (Butterworth, order 4), stored at 8 kHz in mu-law
    noise       birds, a coffee shop, a fireplace and wind in turn, 10 dB below the clip, from the app Blanket
    room        a bedroom, a hallway, a living room and an office in turn, at the clip's own level, from Conner's
                Impulse Response Library (a download of over a gigabyte)
    quiet       24 dB less gain

The music is Debian's asterisk-moh-opsound-wav. The names that the four rooms have in the library are not known, so
each is found among its residential rooms by the times of its peak and its decay. A poor match gets a warning.

This has been run on the real music and on Blanket 0.7.0 as Debian 13 has its source, whose noises are the measured ones
to within the last bit. It has not been run on the real library, but on a stand-in that has its layout and the four
measured rooms. Neither download from GitHub has been run.
"""

import argparse
import shutil
import sys
from pathlib import Path
from typing import Dict, List, NamedTuple, Sequence

import numpy as np
import soundfile
from scipy.signal import butter, fftconvolve, sosfilt

from benchmarks.public_sources import RATE, Repository, converted, debian_package
from deepspeech_training.corpus.manifests import read_manifest, write_csv
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.audio.reading import resample, write_wav

CONDITIONS = ("telephone", "noise", "room", "quiet")
TELEPHONE_RATE = 8000
SOUND_SECONDS = 16

BLANKET = Repository("rafaelmardojai/blanket", "0.7.0", "data/resources/sounds")
NOISES = ("birds", "coffee-shop", "fireplace", "wind")
NOISE_SHIFT = 4001  # samples for each clip, so that no two hear the same stretch
MUSIC = "asterisk-moh-opsound-wav"
MUSIC_INTRO_SECONDS = 30

IR_LIBRARY = Repository("itsmusician/IR-Library", "26fe6cc9acec67bb13095eac126ff93752860c50", "Rooms/Residential")
BEFORE_PEAK = 32  # samples of a response that are kept, so that a room does not delay the clip
ROOM_TOLERANCE = 48  # samples; another resampler moves a decay by some 25

CREDITS = f"""\
Noises: birds by kvgarlic and wind by felix.blume (CC0), the coffee shop by stephan and the fireplace by ezwa (public
domain), and the city by gezortenplotz (CC BY). Porrumentzio edited the birds, wind and city for
https://github.com/{BLANKET.name}. See SOUNDS_LICENSING.md.
Music: Macroform, Manolo Camp and Reno Project (CC BY-SA 3.0), cut and resampled. See copyright.
Rooms: Conner's Impulse Response Library (MIT), https://github.com/{IR_LIBRARY.name}. See License.md.
"""


class Envelope(NamedTuple):
    """What tells one room from another, in samples from the start of its response."""

    peak: int
    decayed_10_db: int
    decayed_20_db: int

    @classmethod
    def of(cls, response: np.ndarray) -> "Envelope":
        remaining = np.cumsum(np.square(response[::-1], dtype=float))
        return cls(int(np.abs(response).argmax()), *(int(np.sum(remaining > remaining[-1] / by)) for by in (10, 100)))

    def distance(self, other: "Envelope") -> int:
        return int(np.abs(np.subtract(self, other)).max())


ROOMS = {
    "bedroom": Envelope(509, 924, 2166),
    "hallway": Envelope(584, 1260, 2313),
    "living room": Envelope(1038, 2899, 4677),
    "office": Envelope(7, 2846, 5039),
}


def find_rooms(folder: Path) -> Dict[str, Path]:
    # Names that start with a dot hold the attributes of macOS, and no sound.
    envelopes = {path: Envelope.of(converted(path, seconds=1)) for path in sorted(folder.rglob("[!.]*.wav"))}
    if not envelopes:
        raise UserError(f"{folder} has no WAV files.")
    rooms = {}
    for name, wanted in ROOMS.items():
        distance, rooms[name] = min((wanted.distance(envelope), path) for path, envelope in envelopes.items())
        if distance > ROOM_TOLERANCE:
            print(f"Warning: the {name} of the README's figures is not here. Using {rooms[name]}.", file=sys.stderr)
    return rooms


def _at_level_of(clip: np.ndarray, sound: np.ndarray, decibels: float = 0) -> np.ndarray:
    return sound * 10 ** (decibels / 20) * np.linalg.norm(clip) / (np.linalg.norm(sound) or 1)


def in_conditions(clip: np.ndarray, index: int, noise: np.ndarray, response: np.ndarray) -> Dict[str, np.ndarray]:
    """The clip at `index` of its set, in each condition. All but the telephone's are at RATE."""
    band = butter(4, [300, 3400], btype="bandpass", output="sos", fs=RATE)
    background = noise.take(np.arange(len(clip)) - index * NOISE_SHIFT, mode="wrap")
    onset = max(Envelope.of(response).peak - BEFORE_PEAK, 0)
    return {
        "telephone": resample(sosfilt(band, clip), RATE, TELEPHONE_RATE),
        "noise": clip + _at_level_of(clip, background, decibels=-10),
        "room": _at_level_of(clip, fftconvolve(clip, response[onset:])[: len(clip)]),
        "quiet": _at_level_of(clip, clip, decibels=-24),
    }


def write_sets(manifest: Path, folder: Path, noises: Sequence[np.ndarray], responses: Sequence[np.ndarray]) -> None:
    clips, malformed = read_manifest(str(manifest))
    if malformed:
        raise UserError(str(malformed[0]))
    rows: Dict[str, List[tuple]] = {name: [] for name in CONDITIONS}
    for name in CONDITIONS:
        (folder / name).mkdir(parents=True, exist_ok=True)
    for index, clip in enumerate(clips):
        sounds = noises[index % len(noises)], responses[index % len(responses)]
        for name, samples in in_conditions(clip.read(RATE), index, *sounds).items():
            audio = f"{name}/{index}.wav"
            rate, subtype = (TELEPHONE_RATE, "ULAW") if name == "telephone" else (RATE, "PCM_16")
            # Not write_wav, which rounds otherwise: a quiet clip's last bit is worth a point of WER.
            soundfile.write(folder / audio, samples / np.abs(samples).max(initial=1), rate, subtype)
            rows[name].append((audio, (folder / audio).stat().st_size, clip.transcript))
    for name in CONDITIONS:
        write_csv(str(folder / f"{name}.csv"), rows[name])
    print(f"Wrote {folder}: {len(clips)} clips in each condition.")


def write_conditions(corpus: Path, blanket: Path, library: Path, music: Path) -> None:
    folder = corpus / "conditions"
    sounds = {name: converted(blanket / BLANKET.inner / f"{name}.ogg", 0, SOUND_SECONDS) for name in (*NOISES, "city")}
    for path in sorted(music.glob("asterisk/moh/*.wav")):
        sounds[f"music-{path.stem}"] = converted(path, MUSIC_INTRO_SECONDS, SOUND_SECONDS)
    rooms = find_rooms(library / IR_LIBRARY.inner)
    responses = [converted(path, seconds=1) for path in rooms.values()]

    (folder / "nonspeech").mkdir(parents=True, exist_ok=True)
    for terms in (blanket / "SOUNDS_LICENSING.md", library / "License.md", music / "doc" / MUSIC / "copyright"):
        shutil.copyfile(terms, folder / terms.name)
    used = "".join(f"The {name}: {path.relative_to(library)}\n" for name, path in rooms.items())
    (folder / "CREDITS.txt").write_text(CREDITS + used, "utf-8")
    for name, samples in sounds.items():
        write_wav(str(folder / "nonspeech" / f"{name}.wav"), samples, RATE)
    for part in ("dev", "test"):
        write_sets(corpus / f"{part}.csv", folder / part, [sounds[name] for name in NOISES], responses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, metavar="CORPUS")
    for flag, source in (("--blanket", BLANKET), ("--ir_library", IR_LIBRARY)):
        parser.add_argument(flag, type=Path, metavar="DIR", help=f"a checkout of {source.name}, to spare its download")
    parser.add_argument("--downloads", type=Path, metavar="DIR", help="for corpora to share (default: CORPUS/sources)")
    options = parser.parse_args()
    downloads = options.downloads or options.corpus / "sources"
    if not all((options.corpus / name).is_file() for name in ("dev.csv", "test.csv")):
        parser.error(f"{options.corpus} must have dev.csv and test.csv, as benchmarks.corpora writes them")
    try:
        blanket = BLANKET.checkout(options.blanket, downloads)
        library = IR_LIBRARY.checkout(options.ir_library, downloads)
        write_conditions(options.corpus, blanket, library, debian_package(MUSIC, downloads))
    except (UserError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
