"""`search`: where words are said. The network runs once over each recording, and its output is kept in the cache."""

import itertools
import logging
import re
from pathlib import Path
from typing import Dict, Iterator, List, Sequence

import numpy as np

from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.results import greedy_text
from deepspeech_training.io.progress import Progress, say
from deepspeech_training.io.storage import absolute, cache_folder, check_destinations, digest, replacing
from deepspeech_training.loading import ModelSource, model_digest, open_recognizer
from deepspeech_training.runtime.alphabet import Alphabet, describe_character
from deepspeech_training.runtime.audio.faults import AudioError, unreadable_file
from deepspeech_training.runtime.audio.reading import stated_seconds
from deepspeech_training.runtime.base.files import exists, file_stamp, is_file, is_folder, read_text
from deepspeech_training.runtime.decoding.grammar import spoken_text
from deepspeech_training.runtime.recognizer import Recognizer
from deepspeech_training.searching.hits import Hit, check_replaceable, write_hits
from deepspeech_training.searching.settings import SearchSettings
from deepspeech_training.searching.spotting import Background, Spotter
from deepspeech_training.transcription.tasks import recordings_in

log = logging.getLogger(__name__)

_CONTEXT_FRAMES = 60  # on each side of a hit
_MOST_LETTERS = 200
_MOST_BYTES = 1 << 20
_FILE_NAME = re.compile(r"[/\\]|\.\w{2,4}$")


def _queries(items: Sequence[str], alphabet: Alphabet) -> List[str]:
    written = []
    for item in items:
        if is_file(item) or _FILE_NAME.search(item):
            written += read_text(item, "a list of words", _MOST_BYTES).split("\n")
        else:
            written.append(item)
    words = list(dict.fromkeys(filter(None, (spoken_text(line, alphabet) for line in written if line[:1] != "#"))))
    for word in words:
        if len(word) > _MOST_LETTERS:
            raise UserError(f"--words has {word[:30]!r}..., which is over {_MOST_LETTERS} letters. Give one to a line.")
        for character in alphabet.unknown_characters(word):
            raise UserError(f"--words has {word!r}, but the model's alphabet has no {describe_character(character)}.")
    if not words:
        raise UserError("--words has no words.")
    return words


def _run_network(recognizer: Recognizer, path: str, settings: SearchSettings, progress: Progress) -> np.ndarray:
    """The time and the log probabilities of each frame of speech. A frame of space stands for each silence."""
    features, alphabet = recognizer.network.features, recognizer.network.alphabet
    frame = np.dtype([("time", "f8"), ("logs", "f2", alphabet.size + 1)])
    pause = np.eye(1, alphabet.size + 1, alphabet.labels.index(" ") if " " in alphabet.labels else alphabet.size)
    parts = [np.zeros(0, frame)]
    pieces = recognizer.pieces(path, channel=settings.channel)
    for batch in recognizer.in_batches(pieces, lambda piece: len(piece.samples)):
        for piece, probabilities in zip(batch, recognizer.network.run_on_audio([each.samples for each in batch])):
            part = np.zeros(len(probabilities) + 1, frame)
            part["time"] = (piece.start + np.arange(len(part)) * features.step_samples) / features.sample_rate
            part["logs"] = np.log(np.concatenate([probabilities, pause]) + 1e-30)
            parts.append(part)
            progress.step(len(piece.samples) / features.sample_rate)
    return np.concatenate(parts)


def _keep_frames(
    recognizer: Recognizer, paths: List[str], settings: SearchSettings, background: Background
) -> Dict[str, Path]:
    """For each recording that can be read, the file in the cache that has its frames."""
    model = model_digest(recognizer.network)
    kept = {}
    for path in paths:
        try:
            key = digest(model, absolute(path), file_stamp(path), settings.channel)
            kept[path] = cache_folder() / "search" / f"{key}.npy"
        except OSError as error:
            log.error("%s", unreadable_file(path, error))
    new_seconds = sum(stated_seconds(path) for path in kept if not kept[path].exists())
    with Progress("Network", new_seconds, shown=new_seconds > 0) as progress:
        for path in list(kept):
            try:
                frames = np.load(kept[path], allow_pickle=False)
            except (OSError, ValueError, EOFError):  # What is missing or damaged is made again.
                check_destinations([(str(kept[path]), "The cache, which XDG_CACHE_HOME can move")], [])
                try:
                    frames = _run_network(recognizer, path, settings, progress)
                except AudioError as error:
                    log.error("%s", error)
                    del kept[path]
                    continue
                with replacing(str(kept[path])) as file:
                    np.save(file, frames)
            background.add(frames["logs"].astype(np.float32).argmax(axis=1))
    return kept


def _hits(
    path: str, kept: Path, words: Dict[str, float], alphabet: Alphabet, settings: SearchSettings
) -> Iterator[Hit]:
    """`words` has the surprise of each."""
    frames = np.load(kept, allow_pickle=False)
    probabilities, times = np.exp(frames["logs"].astype(np.float32)), frames["time"]
    spotter, likeliest = Spotter(probabilities, alphabet), probabilities.argmax(axis=1)
    for word, surprise in words.items():
        found = spotter.find(word, surprise, settings.min_confidence)
        for confidence, first, end in itertools.islice(found, settings.max_hits + 1):
            context = greedy_text(likeliest[max(first - _CONTEXT_FRAMES, 0) : end + _CONTEXT_FRAMES], alphabet)
            seconds = float(times[first]), float(times[min(end, len(times) - 1)])
            yield Hit(word, confidence, path, *seconds, " ".join(context.split()))


def search(model: ModelSource, settings: SearchSettings) -> bool:
    """Write the hits, best first. Returns whether every recording could be read; the others are searched anyway."""
    if not exists(settings.source):
        raise UserError(f"There is no file or folder {settings.source}. Give audio, or a folder of it, as --src.")
    paths = recordings_in(settings.source, recursive=True) if is_folder(settings.source) else [settings.source]
    check_destinations([(settings.destination, "--dst")], [*paths, *settings.words])
    check_replaceable(paths, settings)
    with open_recognizer(model) as recognizer:
        alphabet = recognizer.network.alphabet
        queries, background = _queries(settings.words, alphabet), Background(alphabet)
        kept = _keep_frames(recognizer, paths, settings, background)
    if not kept:
        return False
    words = {word: background.surprise(word) for word in queries}
    hits = [hit for path in kept for hit in _hits(path, kept[path], words, alphabet, settings)]
    hits.sort(key=lambda hit: -hit.confidence)
    by_word: Dict[str, List[Hit]] = {word: [] for word in words}
    for hit in hits:
        by_word[hit.word].append(hit)
    for word, found in by_word.items():
        rest = ", and more that --max_hits leaves out" if len(found) > settings.max_hits else ""
        del found[settings.max_hits :]
        say(f"{word}: {len(found)} found{rest}")
    write_hits(by_word, list(kept), model.name, settings)
    return len(kept) == len(paths)
