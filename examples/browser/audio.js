// A file or the microphone as chunks of mono samples, until `signal` aborts. The browser converts the sample rate.

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function* fileChunks(file, sampleRate, signal) {
  const audio = await new OfflineAudioContext(1, 1, sampleRate).decodeAudioData(await file.arrayBuffer());
  const channels = Array.from({ length: audio.numberOfChannels }, (_, number) => audio.getChannelData(number));
  for (let start = 0; start < audio.length && !signal.aborted; start += sampleRate) {
    const parts = channels.map((channel) => channel.subarray(start, start + sampleRate));
    yield parts[0].map((_, at) => parts.reduce((sum, part) => sum + part[at], 0) / parts.length);
    await pause(0); // so that the page is drawn
  }
}

export async function* microphoneChunks(sampleRate, signal) {
  // The model was trained on sound that nothing had filtered.
  const unfiltered = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  const context = new AudioContext({ sampleRate });
  let microphone;
  try {
    await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
    const capture = new AudioWorkletNode(context, "capture", mono);
    const heard = [];
    capture.port.onmessage = ({ data }) => heard.push(...data);
    microphone = await navigator.mediaDevices.getUserMedia({ audio: unfiltered });
    context.createMediaStreamSource(microphone).connect(capture);
    while (!signal.aborted) {
      await pause(100);
      yield Float32Array.from(heard.splice(0));
    }
  } finally {
    microphone?.getTracks().forEach((track) => track.stop());
    await context.close();
  }
}
