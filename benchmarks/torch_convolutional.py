"""The recipe's network and its step in PyTorch, as the peer of benchmarks.recipe_step.

It takes PyTorch's fast paths: autocast, channels-last convolutions, fused Adam and flushed denormals.
Its Muon makes as few iterations as ours, and is written out here, because torch.optim.Muon always computes in
bfloat16, which is slow on a CPU that lacks it. For each line of input it prints one of results.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from typing import Dict, List

import numpy as np
import torch
from torch.nn import functional

Weights = Dict[str, torch.Tensor]
RELU_CLIP = 20.0
MEAN_ROWS = 64


def activated(sums: torch.Tensor) -> torch.Tensor:
    return functional.hardtanh(sums, 0, RELU_CLIP)


def hidden(rows: torch.Tensor, weights: Weights, layer: str, dropout: float) -> torch.Tensor:
    rows = activated(functional.linear(rows, weights[f"{layer}/weights"].T, weights[f"{layer}/bias"]))
    norm = weights[f"{layer}/LayerNorm/gamma"], weights[f"{layer}/LayerNorm/beta"]
    return functional.dropout(functional.layer_norm(rows, rows.shape[-1:], *norm, eps=1e-12), dropout)


def block(rows: torch.Tensor, weights: Weights, layer: str, delay: int, dropout: float) -> torch.Tensor:
    taps = weights[f"{layer}/taps"]
    padded = functional.pad(rows, (0, 0, len(taps) - 1, 0))
    sums = functional.conv2d(padded.permute(0, 2, 1)[:, :, None], taps.T[:, None, None], groups=taps.shape[1])
    mixed = functional.rms_norm(sums[:, :, 0].permute(0, 2, 1), rows.shape[-1:], eps=1e-5)
    wide = activated(functional.linear(mixed, weights[f"{layer}/weights"].T, weights[f"{layer}/bias"]))
    skipped = padded[:, len(taps) - 1 - delay : padded.shape[1] - delay]
    return skipped + functional.dropout(wide, dropout) @ weights[f"{layer}/narrowing"]


def normalized_patches(features: torch.Tensor, to_bands: torch.Tensor) -> torch.Tensor:
    """[clip, time, 26] to [clip, step, patch, 64]. The running sums are differences of cumulative ones, in float64."""
    heard = functional.pad(features, (0, 0, 0, 9))[:, 2:].unfold(1, 8, 2).transpose(2, 3)
    middles = heard[:, :, 3].double()
    magnitudes = (middles[:, :, :1] / 80**0.5).exp()
    sums = functional.pad(torch.cat([middles * magnitudes, magnitudes], 2), (0, 0, MEAN_ROWS, 0)).cumsum(1)
    sums = sums[:, MEAN_ROWS:] - sums[:, :-MEAN_ROWS]
    removed = (sums[:, :, :-1] / sums[:, :, -1:]).float() * torch.tensor([1] + [0.7] * 25)
    return ((heard - removed[:, :, None]) @ to_bands).unfold(3, 8, 2).transpose(2, 3).flatten(3)


def logits(patches: torch.Tensor, frames: int, weights: Weights, delays: List[int], dropout: float) -> torch.Tensor:
    """[time, clip, classes]."""
    rows = activated((patches @ weights["layer_1/filters"]).flatten(2) + weights["layer_1/bias"])
    rows = hidden(functional.dropout(rows, dropout), weights, "layer_2", dropout)
    for number, delay in enumerate(delays, 3):
        rows = block(rows, weights, f"layer_{number}", delay, dropout)
    rows = hidden(rows, weights, f"layer_{len(delays) + 3}", dropout)
    matrix, bias = (weights[f"layer_{len(delays) + 4}/{part}"] for part in ("weights", "bias"))
    pairs = functional.linear(rows, matrix.reshape(rows.shape[-1], -1).T, bias.flatten())
    return pairs.reshape(len(patches), -1, bias.shape[1])[:, :frames].transpose(0, 1)


@torch.no_grad()
def muon_step(matrix: torch.Tensor, momentum: torch.Tensor, rate: float, decay: float, dtype: torch.dtype) -> None:
    assert matrix.grad is not None
    update = matrix.grad.lerp(momentum.lerp_(matrix.grad, 0.05), 0.95).to(dtype)
    is_tall = len(update) > update.shape[1]
    update = (update.T if is_tall else update) / update.norm()
    for _ in range(3):
        gram = update @ update.T
        update = torch.addmm(update, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), update, beta=3.4445)
    matrix.mul_(1 - rate * decay).sub_(update.T if is_tall else update, alpha=rate * 0.2 * max(matrix.shape) ** 0.5)
    matrix.grad = None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    torch.set_flush_denormal(True)
    facts = json.loads((options.folder / "facts.json").read_text())
    weights = {
        name: torch.tensor(value, requires_grad=True) for name, value in np.load(options.folder / "weights.npz").items()
    }
    paths = sorted(options.folder.glob("batch-*.npz"))
    batches = [{name: torch.from_numpy(array) for name, array in np.load(path).items()} for path in paths]
    rates = {"lr": facts["learning_rate"], "weight_decay": facts["weight_decay"]}
    momenta = {name: torch.zeros_like(weights[name]) for name in facts["muon"]}
    adam = torch.optim.AdamW(
        [value for name, value in weights.items() if name not in facts["muon"]], fused=True, **rates
    )
    to_bands = torch.tensor(facts["to_bands"])

    def losses(batch: Weights, logs: torch.Tensor) -> torch.Tensor:
        lengths = batch["lengths"], batch["label_lengths"]
        return functional.ctc_loss(logs, batch["labels"].long(), *lengths, blank=logs.shape[2] - 1, reduction="none")

    def step(batch: Weights) -> None:
        heard = normalized_patches(batch["features"], to_bands), batch["features"].shape[1]
        with torch.autocast("cpu", torch.bfloat16, facts["precision"] == "bfloat16"):
            logs = logits(*heard, weights, facts["delays"], facts["dropout"]).float().log_softmax(-1)
        objective = losses(batch, logs).sum() + facts["confidence_penalty"] * (logs.exp() * logs).sum()
        (objective / logs.shape[1]).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), facts["clip_gradient_norm"], foreach=True)
        for name, momentum in momenta.items():
            muon_step(weights[name], momentum, rates["lr"], rates["weight_decay"], getattr(torch, facts["precision"]))
        adam.step()
        adam.zero_grad()

    with torch.no_grad():
        features = batches[0]["features"]
        first = logits(
            normalized_patches(features, to_bands), features.shape[1], weights, facts["delays"], 0.0
        ).log_softmax(-1)
        print(losses(batches[0], first).mean().item(), flush=True)
    for _ in sys.stdin:
        started = time.perf_counter()
        for batch in batches:
            step(batch)
        print(time.perf_counter() - started, flush=True)


if __name__ == "__main__":
    main()
