"""Feed mutated files to the data parsers: `python -m tests.corpus.fuzz --seconds 10 --seed 1`.

Anything but a result or a UserError is a failure, and so is an input that takes ten seconds. The input that
failed is left in the folder that is printed at the start.
"""

import argparse
import faulthandler
import logging
import random
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from deepspeech_training.corpus import sdb
from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.alphabet import read_alphabet
from deepspeech_training.runtime.audio.reading import decode
from tests.corpus.sounds import RATE, chirp, encoded

TOKENS = [bytes([byte]) for byte in b'\0\n\r\t ,;"#\\{}[]^-'] + [b"\xff" * 4, b"\x7f" + b"\xff" * 7, bytes(8)]
TOKENS += [text.encode() for text in ("\ufeff", "\u0301", "İ", "\u2028", "null", "\\ud800", "1e999", "://", '""')]


def mutate(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4, 8])):
        # Headers and indexes are at the two ends.
        low, high = rng.choice(
            [(0, len(content)), (0, min(200, len(content))), (max(0, len(content) - 40), len(content))]
        )
        start, other = rng.randint(low, high), rng.randint(0, len(content))
        piece = rng.choice([rng.choice(TOKENS), bytes([rng.randrange(256)]), content[other : other + 30], b""])
        content[start : start + rng.choice([len(piece)] * 4 + [0, rng.randrange(40)])] = piece
    return bytes(content)


def use_alphabet(path):
    alphabet = read_alphabet(path)
    alphabet.serialize()
    text = alphabet.drop_unknown(alphabet.normalize("A ch İ é e\u0301 # " + "".join(alphabet.labels)))
    assert not alphabet.unknown_characters(text), text
    assert alphabet.decode(alphabet.encode(text)) == text


def use_sdb(path):
    for clip in read_manifest(path)[0]:
        with suppress(UserError):
            clip.source.decode()


def use_manifest(path):
    clips, findings = read_manifest(path)
    assert all(clip.id for clip in clips) and all(map(str, findings))


def targets(folder):
    databases = []
    for audio_type in sdb.MIME_TYPES:
        sdb.write_sdb(str(folder / "seed"), [(sdb.encode_audio(chirp(0.1), RATE, audio_type), "é")] * 2, audio_type)
        databases.append((folder / "seed").read_bytes())
    manifests = [
        b'Title\nwav_filename,wav_filesize,transcript\na.wav,1,"one, two"\nb\\c.wav,2,"th\nree"\n',
        b'client_id\tpath\tsentence\ns\ta.mp3\t"One\ns\tb\t"a ""b"""\n',
        b'{"audio_filepath": "a.wav", "offset": 1.5, "duration": 2, "text": "one"}\n' * 2,
    ]
    sounds = [encoded(chirp(0.2), format=format) for format in ("WAV", "FLAC", "NIST", "OGG", "MP3")]
    return {
        "alphabet": (use_alphabet, ["# comment\n \na\nch\n\\#\né\n\u0301\n".encode(), b" \r\nA\r\nCH\r\nC\r\n"]),
        "sdb": (use_sdb, databases),
        "manifest": (use_manifest, manifests),
        "audio": (lambda path: decode(path, max_seconds=600), [*sounds, sounds[-1].replace(b"Xing", bytes(4))]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="for each parser")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    logging.disable()
    folder = Path(tempfile.mkdtemp(prefix="fuzz-"))
    print(f"Inputs are written to {folder}")
    for name, (use, seeds) in targets(folder).items():
        rng, deadline, runs, refused = random.Random(options.seed), time.monotonic() + options.seconds, 0, 0
        while time.monotonic() < deadline:
            # A new file each time: some file systems flush one that is overwritten.
            with suppress(FileNotFoundError):
                (folder / name).unlink()
            (folder / name).write_bytes(mutate(rng.choice(seeds), rng))
            faulthandler.dump_traceback_later(10, exit=True)
            runs += 1
            try:
                use(str(folder / name))
            except UserError:
                refused += 1
        faulthandler.cancel_dump_traceback_later()
        print(f"{name}: {runs} inputs, {refused} refused, no failure", flush=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
