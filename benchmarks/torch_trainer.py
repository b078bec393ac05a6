"""The same network, loss and optimiser in PyTorch, as a peer: one epoch over the batches of benchmarks.workloads.

It takes PyTorch's fast paths. Batches stay padded, because a packed sequence would leave oneDNN's LSTM; Adam is fused;
activations are clipped in place; denormals are flushed, as TensorFlow does; and features are in memory beforehand.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn

COEFFICIENTS, CONTEXT, RELU_CLIP, DROPOUT, LEARNING_RATE = 26, 9, 20.0, 0.05, 0.001
WINDOW = 2 * CONTEXT + 1


def hidden(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.Hardtanh(0, RELU_CLIP, inplace=True), nn.Dropout(DROPOUT))


class Network(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.before = nn.Sequential(hidden(WINDOW * COEFFICIENTS, width), hidden(width, width), hidden(width, width))
        self.lstm = nn.LSTM(width, width)
        self.after = nn.Sequential(hidden(width, width), nn.Linear(width, classes))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """[clip, time, 26] to logits, [time, clip, classes]."""
        windows = nn.functional.pad(features, (0, 0, CONTEXT, CONTEXT)).unfold(1, WINDOW, 1)
        outputs, _ = self.lstm(self.before(windows.permute(1, 0, 3, 2).flatten(2)))
        return self.after(outputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--n_hidden", type=int, required=True)
    parser.add_argument("--classes", type=int, required=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=("float32", "bfloat16", "float16"), default="float32")
    options = parser.parse_args()
    torch.set_flush_denormal(True)  # before the pool of threads starts, which inherits it
    torch.manual_seed(0)
    if options.device == "cuda":
        torch.set_float32_matmul_precision("high")  # TF32, which TensorFlow 2 uses unasked
    batches = [dict(np.load(path)) for path in sorted(options.folder.glob("batch-*.npz"))]
    network = Network(options.n_hidden, options.classes).to(options.device)
    adam = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
    scaler = torch.amp.GradScaler(options.device, enabled=options.precision == "float16")
    ctc = nn.CTCLoss(blank=options.classes - 1, reduction="none")
    for step, arrays in enumerate(batches, 1):
        batch = {name: torch.from_numpy(array) for name, array in arrays.items()}
        with torch.autocast(options.device, getattr(torch, options.precision), options.precision != "float32"):
            logits = network(batch["features"].to(options.device))
        labels = batch["labels"].to(options.device, torch.int64)
        loss = ctc(logits.float().log_softmax(-1), labels, batch["lengths"], batch["label_lengths"]).mean()
        scaler.scale(loss).backward()
        scaler.step(adam)
        scaler.update()
        adam.zero_grad()
        print(f"Loss: {loss.item():f} | Steps: {step}", flush=True)


if __name__ == "__main__":
    main()
