// Speech to text with an export of --export_format onnx_audio or onnx_audio_int8. This file is all that an
// application needs: the model computes its own features.

import { InferenceSession, Tensor } from "onnxruntime-web/wasm";

const NO_SAMPLES = new Float32Array(0);
const FIRST_STATE = new Tensor(new Float32Array(0));

function run(session, samples, state, isLast) {
  return session.run({ samples: new Tensor(samples), state, is_last: new Tensor(Int32Array.of(isLast)) });
}

/** Open a model, from its URL or its bytes. The result has the model's `sample_rate` and `alphabet`. */
export async function loadModel(source) {
  const session = await InferenceSession.create(source);
  if (!session.inputNames.includes("samples")) {
    await session.release();
    throw new Error("This model takes features, not samples. Export it with --export_format onnx_audio.");
  }
  const { metadata } = await run(session, NO_SAMPLES, FIRST_STATE, false);
  return { session, ...JSON.parse(metadata.data[0]) };
}

/** Greedy CTC decoding: take each frame's likeliest class, merge repeats, and drop the blank, which is the last. */
class GreedyDecoder {
  text = "";
  #previous = -1;
  #utf8 = new TextDecoder();

  constructor(model) {
    this.model = model;
  }

  feed({ data, dims: [frames, classes] }) {
    for (let frame = 0; frame < frames; frame++) {
      const row = data.subarray(frame * classes, (frame + 1) * classes);
      const best = row.indexOf(Math.max(...row));
      if (best !== this.#previous && best !== classes - 1) this.text += this.#spell(this.model.alphabet[best]);
      this.#previous = best;
    }
  }

  #spell(label) {
    // In bytes mode a label is one byte of UTF-8, and a character shows once its last byte has come.
    return this.model.bytes_mode ? this.#utf8.decode(Uint8Array.of(label.charCodeAt(0)), { stream: true }) : label;
  }
}

/** Yield the text so far after each chunk: a Float32Array of any length, mono, at the model's rate, from -1 to 1. */
export async function* transcribe(model, chunks) {
  const decoder = new GreedyDecoder(model);
  let state = FIRST_STATE;

  async function feed(samples, isLast) {
    const { probabilities, next_state } = await run(model.session, samples, state, isLast);
    state = next_state;
    decoder.feed(probabilities);
    return decoder.text;
  }

  for await (const samples of chunks) yield feed(samples, false);
  yield feed(NO_SAMPLES, true);
}
