"""A program written for the stock client: `python stock_program.py MODEL SCORER CLIP.wav...` prints JSON.

It is run as it stands, and again with a package's name in its import, to see whether the two agree.
"""

import json
import sys
import wave
from typing import Any, Callable, Dict

import numpy as np
from deepspeech import Model, version

CHUNK_SECONDS = 0.1


def outcome(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except RuntimeError as error:
        return f"RuntimeError {str(error).split()[-1]}"  # its status, if it has one


def streamed(model: Model, audio: np.ndarray) -> Dict[str, Any]:
    stream = model.createStream()
    size = int(CHUNK_SECONDS * model.sampleRate())
    partials = []
    for start in range(0, len(audio), size):
        stream.feedAudioContent(audio[start : start + size])
        partials.append(stream.intermediateDecode())
    candidates = stream.finishStreamWithMetadata(num_results=3).transcripts
    texts = ["".join(token.text for token in candidate.tokens) for candidate in candidates]
    times = [[token.timestep, round(token.start_time, 3)] for token in candidates[0].tokens]
    return {"text": texts[0], "three best": texts, "times": times, "partial texts": partials}


def main(model_path: str, scorer_path: str, *clip_paths: str) -> None:
    clips = []
    for path in clip_paths:
        with wave.open(path) as file:
            clips.append(np.frombuffer(file.readframes(file.getnframes()), np.int16))
    model = Model(model_path)
    calls = [version(), model.sampleRate(), model.beamWidth(), outcome(lambda: Model("absent.pbmm"))]
    calls += [model.disableExternalScorer(), model.setScorerAlphaBeta(1, 1), outcome(model.clearHotWords)]
    calls += [outcome(lambda: model.enableExternalScorer(clip_paths[0])), model.enableExternalScorer(scorer_path)]
    results = [streamed(model, audio) for audio in clips]

    word = max((word for result in results for word in result["text"].split()), key=len, default="none")
    calls += [model.setBeamWidth(32), model.setScorerAlphaBeta(alpha=0.5, beta=2.0), model.addHotWord(word, -20.0)]
    calls += [outcome(lambda: model.addHotWord(word, 1.0)), outcome(lambda: model.eraseHotWord("absent"))]
    for result, audio in zip(results, clips):
        result["text with a hot word and other weights"] = model.stt(audio)

    calls += [model.eraseHotWord(word), model.disableExternalScorer(), model.setBeamWidth(8), model.beamWidth()]
    for result, audio in zip(results, clips):
        result["text with no scorer"] = model.stt(audio_buffer=audio)
    calls.append(model.stt(np.zeros(0, np.int16)))
    print(json.dumps({"calls": calls, "clips": results}))


if __name__ == "__main__":
    main(*sys.argv[1:])
