"""The loop that trains every network, and can stop and resume at any step with the same result."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import fmean

import torch
import xxhash
from torch import nn

from acd_core.errors import InputError, UsageError
from acd_core.tally import Tally
from acd_core.training.edits import Dice
from acd_core.training.muon import Muon

# As a share of the size of each layer's weights.
FINE_TUNING_RATE = 2e-3
# A large pretrained encoder forgets what it knows at anything like the other rates.
PRETRAINED_RATE = 5e-6
CHECKPOINT_EVERY_S = 30


def torch_device(name: str | None) -> torch.device:
    if name not in (None, "cpu", "cuda"):
        raise UsageError(f"the device is cpu or cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise UsageError("torch finds no CUDA device")
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


def run_name(*inputs: object) -> str:
    """Name a checkpoint after all that went into it, so that a changed run never resumes from it."""
    digest = xxhash.xxh3_64()
    for each in inputs:
        digest.update(each if isinstance(each, bytes) else ascii(each).encode())
    return digest.hexdigest()


class Trainer:
    def __init__(
        self,
        lesson: nn.Module,
        n_steps: int,
        batch: int,
        seed: int,
        device: torch.device,
        *,
        fine: bool = False,
        pretrained: Iterable[nn.Parameter] = (),
    ) -> None:
        """A `lesson` holds a network, and maps Dice to a loss. With `fine`, that network came from an export."""
        self.step, self.n_steps = 0, n_steps
        self._lesson = lesson.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._seed, self._dice = seed, Dice(torch.Generator(device), batch)
        slow = dict.fromkeys(pretrained)
        parameters = [p for p in lesson.parameters() if p not in slow]
        # Muon's steps are all of one size, which is too large for a narrow output layer.
        wide = dict.fromkeys(p for p in parameters if p.ndim > 1 and len(p) >= 32)
        self._optimisers: list[torch.optim.Optimizer] = [
            *([Muon(list(wide), lr=0.02, weight_decay=0.03)] if wide else []),
            torch.optim.AdamW([p for p in parameters if p not in wide], lr=0.005, weight_decay=0),
            *([torch.optim.Adam(list(slow), lr=PRETRAINED_RATE)] if slow else []),
        ]
        if fine:
            # An export has folded in the batch norms, so each layer has its own scale, and its steps must too.
            rates = [FINE_TUNING_RATE * max(p.square().mean().sqrt().item(), 0.01) for p in parameters]
            self._optimisers = [torch.optim.Adam([p], lr=rate) for p, rate in zip(parameters, rates, strict=True)]

    def run(self) -> Iterator[float]:
        """Take the remaining steps, yielding the loss after each."""
        while self.step < self.n_steps:
            self._dice.generator.manual_seed(self._seed * 1_000_003 + self.step)
            # Reverb tails decay into denormal numbers, which most CPUs are very slow at.
            torch.set_flush_denormal(True)
            loss = self._lesson(self._dice)
            self._lesson.zero_grad()
            loss.backward()
            torch.set_flush_denormal(False)
            warm_up, cool_down = (self.step + 1) / 20, (1 - self.step / self.n_steps) / 0.8
            for optimiser in self._optimisers:
                optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * min(1, warm_up, cool_down)
                optimiser.step()
            self.step += 1
            yield loss.item()

    def finish(self, checkpoint: Path, name: str, tally: Tally, say: Callable[[str], None]) -> None:
        """Go on from `checkpoint` if there is one, and keep it up to date."""
        if checkpoint.exists():
            self.resume(checkpoint)
            say(f"Resuming {name} after step {self.step:,}")
        losses, saved_at_s = [], time.monotonic()
        for loss in tally.track(self.run(), f"Training {name}", self.n_steps - self.step):
            losses.append(loss)
            if self.step == self.n_steps or time.monotonic() - saved_at_s > CHECKPOINT_EVERY_S:
                self.save(checkpoint)
                say(f"Step {self.step:,} of {self.n_steps:,}: loss {fmean(losses):.3f}")
                losses, saved_at_s = [], time.monotonic()

    def save(self, path: Path) -> None:
        optimisers = [optimiser.state_dict() for optimiser in self._optimisers]
        partial = path.with_suffix(".partial")
        torch.save({"step": self.step, "lesson": self._lesson.state_dict(), "optimisers": optimisers}, partial)
        partial.replace(path)

    def resume(self, path: Path) -> None:
        try:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        except (OSError, EOFError, RuntimeError, pickle.UnpicklingError) as error:
            raise InputError(
                f"the checkpoint {path} is missing or damaged: delete its folder to begin again"
            ) from error
        self.step = checkpoint["step"]
        self._lesson.load_state_dict(checkpoint["lesson"])
        for optimiser, state in zip(self._optimisers, checkpoint["optimisers"], strict=True):
            optimiser.load_state_dict(state)
