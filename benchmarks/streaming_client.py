"""One program, written for the stock client's interface, which `streaming` runs on that client and on a wheel of ours.

Its one argument is a job in JSON. It prints what it measured, and the texts, in the same form.
"""

import importlib
import json
import sys
import time

import numpy as np

CHUNK_SECONDS = 0.1


def main() -> None:
    job = json.loads(sys.argv[1])
    clock = time.process_time if job["cpu_time"] else time.perf_counter
    model = importlib.import_module(job["module"]).Model(*job["model"])
    if job["scorer"]:
        model.enableExternalScorer(job["scorer"])
    model.setBeamWidth(job["beam_width"])
    ready = time.process_time() if job["cpu_time"] else time.time() - job["started"]

    size = round(model.sampleRate() * CHUNK_SECONDS)
    texts, times = [], []
    for clip in list(np.load(job["audio"]).values()):
        before = clock()
        stream = model.createStream()
        for start in range(0, len(clip), size):
            stream.feedAudioContent(clip[start : start + size])
            if job["partials"]:
                stream.intermediateDecode()
            # A clip's first chunk answers for making the stream, and its last for finishing it.
            if start + size >= len(clip):
                texts.append(stream.finishStream())
            after = clock()
            times.append(after - before)
            before = after
    print(json.dumps({"ready": ready, "times": times, "texts": texts}))


if __name__ == "__main__":
    main()
