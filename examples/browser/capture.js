// Runs on the browser's audio thread, and hands the microphone's samples to the page.

class Capture extends AudioWorkletProcessor {
  process([[samples]]) {
    if (samples) this.port.postMessage(samples);
    return true;
  }
}

registerProcessor("capture", Capture);
