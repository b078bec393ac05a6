"""The messages of Vosk's WebSocket protocol: what clients send, and the JSON that they expect back."""

import json
import math
import re
from dataclasses import dataclass, replace
from typing import Any, Dict, List, Optional, Sequence, Tuple

from ..audio.reading import MAX_RATE, MIN_RATE
from ..transcripts import Segment
from .client import BadMessage
from .settings import ENCODINGS

CONFIG, EOF, RESET = "config", "eof", "reset"
MOST_ALTERNATIVES = 50
MOST_PHRASE_CHARACTERS = 20_000
MOST_TEXT_BYTES = 256 << 10
_EOF_AS_BYTES = re.compile(rb'\{ *"eof" *: *(?:1|true) *\}\s?')


@dataclass(frozen=True)
class Config:
    """What a client has asked for. The defaults are Vosk's."""

    sample_rate: Optional[int] = None
    encoding: Optional[str] = None  # Vosk has no such key.
    words: bool = True
    max_alternatives: int = 0
    phrases: Tuple[str, ...] = ()

    def updated(self, given: Any) -> "Config":
        """Other keys are ignored, as Vosk ignores them. So is `model`, with which Vosk would open any folder."""
        if not isinstance(given, dict):
            raise BadMessage('"config" must hold an object, as in {"config" : {"sample_rate" : 16000}}.')
        given = {key: value for key, value in given.items() if value is not None}
        config = self
        if "sample_rate" in given:
            rate = _number(given["sample_rate"])
            if not MIN_RATE <= rate <= MAX_RATE:
                raise BadMessage(f'"sample_rate" must be a number from {MIN_RATE} to {MAX_RATE}.')
            config = replace(config, sample_rate=round(rate))
        if "encoding" in given:
            if given["encoding"] not in ENCODINGS:
                raise BadMessage(f'"encoding" must be one of {", ".join(ENCODINGS)}.')
            config = replace(config, encoding=given["encoding"])
        if "words" in given:
            config = replace(config, words=bool(given["words"]))
        if "max_alternatives" in given:
            count = _number(given["max_alternatives"])
            if not count >= 0:
                raise BadMessage('"max_alternatives" must be a number, 0 or more.')
            config = replace(config, max_alternatives=int(min(count, MOST_ALTERNATIVES)))
        if "phrase_list" in given:
            config = replace(config, phrases=_phrases(given["phrase_list"] or []))
        return config


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def _phrases(given: Any) -> Tuple[str, ...]:
    if not (isinstance(given, list) and all(isinstance(phrase, str) for phrase in given)):
        raise BadMessage('"phrase_list" must be a list of strings.')
    if sum(len(phrase) + 1 for phrase in given) > MOST_PHRASE_CHARACTERS:
        raise BadMessage(f'"phrase_list" may have {MOST_PHRASE_CHARACTERS} characters at most.')
    return tuple(filter(str.strip, given))


def is_eof(content: bytes) -> bool:
    """Whether a binary message is `eof`, as Vosk's server in C++ would take it."""
    return _EOF_AS_BYTES.fullmatch(content) is not None


def read_command(content: bytes) -> Tuple[str, Any]:
    """Which of the three a text message is, and its value. Vosk knows one spelling of each; any JSON will do here."""
    if len(content) > MOST_TEXT_BYTES:
        raise BadMessage(f"A text message may have {MOST_TEXT_BYTES >> 10} KiB at most.")
    try:
        message = json.loads(content.decode("utf-8"), parse_int=float)  # A long integer would take quadratic time.
    except (ValueError, RecursionError):
        message = None
    if isinstance(message, dict):
        if CONFIG in message:
            return CONFIG, message[CONFIG]
        for name in EOF, RESET:
            if message.get(name):
                return name, None
    raise BadMessage('Text must be {"config" : {...}}, {"reset" : 1} or {"eof" : 1}. Send audio as binary messages.')


def partial_message(text: str) -> str:
    return _as_vosk_writes({"partial": text})


def result_message(utterances: Sequence[Segment], config: Config) -> str:
    """One result for any number of utterances, since a message gets one reply however many it ends."""
    command = command_fields(utterances)
    if not config.max_alternatives:
        return _as_vosk_writes({**command, **_hypothesis(utterances, config.words, with_confidence=True)})
    hypotheses = [
        {"confidence": round(_score(parts), 6) if parts else 1.0, **_hypothesis(parts, config.words, False)}
        for parts in _best_combinations(utterances, config.max_alternatives)
    ]
    return _as_vosk_writes({**command, "alternatives": hypotheses})


def command_fields(utterances: Sequence[Segment]) -> Dict[str, Any]:
    """What every protocol adds to a text with --phrases: the first command, and a list if there are several."""
    commands = [
        {"command": each.command.name, "slots": each.command.slots, "confidence": round(each.command.confidence, 4)}
        for each in utterances
        if each.command
    ]
    if len(commands) > 1:
        return {**commands[0], "commands": commands}
    return commands[0] if commands else {}


def _score(parts: Sequence[Segment]) -> float:
    return sum(part.score for part in parts)


def _best_combinations(utterances: Sequence[Segment], count: int) -> List[List[Segment]]:
    best: List[List[Segment]] = [[]]
    for utterance in utterances:
        # No pair is among the best if its two ranks multiply to more than `count`.
        hypotheses = utterance.alternatives or (utterance,)
        longer = ([*parts, each] for rank, parts in enumerate(best, 1) for each in hypotheses[: count // rank])
        best = sorted(longer, key=_score, reverse=True)[:count]
    return best


def _hypothesis(parts: Sequence[Segment], with_words: bool, with_confidence: bool) -> Dict[str, Any]:
    """Clients take "result" as the sign that there are words, so it is never empty."""
    words = []
    for word in (word for part in parts for word in part.words) if with_words else ():
        confidence = {"conf": round(word.confidence, 6)} if with_confidence else {}
        words.append({**confidence, "end": round(word.end, 3), "start": round(word.start, 3), "word": word.text})
    text = " ".join(part.text for part in parts)
    return {"result": words, "text": text} if words else {"text": text}


def _as_vosk_writes(message: Dict[str, Any]) -> str:
    """With its spacing, its order and its unescaped letters, because some clients search the text and do not parse."""
    members = (
        f'  "{key}" : {json.dumps(value, ensure_ascii=False, separators=(", ", " : "))}'
        for key, value in message.items()
    )
    return "{\n" + ",\n".join(members) + "\n}"
