"""The loop that trains every network. It can stop and resume at any step, with the same result."""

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
from acd_core.training.muon import Muon
from acd_core.training.randomness import BatchRandom

# These values were set by hand.
MUON_RATE = 0.02
MUON_WEIGHT_DECAY = 0.03
ADAM_RATE = 0.005
# Muon's steps all have the same size, which is too large for a layer with fewer outputs than this.
MUON_MIN_OUTPUTS = 32
# An exported network is fine-tuned at a rate of this share of the size of each layer's weights. The size has a floor,
# so that weights near 0 can still move.
FINE_TUNING_RATE = 2e-3
FINE_TUNING_MIN_SIZE = 0.01
# A large pretrained encoder forgets what it knows if it is trained at anything like the other rates.
PRETRAINED_RATE = 5e-6
# Each rate rises over the first steps, and falls to 0 over this last share of the steps.
WARM_UP_STEPS = 20
COOL_DOWN_SHARE = 0.8
# An interruption loses at most this much work.
CHECKPOINT_EVERY_S = 30
# Each step is seeded with this multiple of the run's seed plus its own number, so runs of usual length share no seeds.
_SEED_STRIDE = 1_000_003


def torch_device(name: str | None) -> torch.device:
    """Return the device "cpu" or "cuda", or for None the best available. Raise UsageError if it cannot be used."""
    if name not in (None, "cpu", "cuda"):
        raise UsageError(f"the device is cpu or cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise UsageError("torch finds no CUDA device")
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


def run_name(*inputs: object) -> str:
    """Hash everything that goes into a run, to name its checkpoint. A changed run then never resumes from it."""
    digest = xxhash.xxh3_64()
    for each in inputs:
        digest.update(each if isinstance(each, bytes) else ascii(each).encode())
    return digest.hexdigest()


class Trainer:
    """Minimises an objective: a module that holds a network, and maps a BatchRandom to the loss of one batch.

    The objective must draw all of its random numbers from the BatchRandom, which is seeded afresh for each step. That
    is what lets a resumed run give the same result.

    The `pretrained` parameters are trained at a far lower rate than the others. Set `from_export` if the network was
    recovered from a model file.
    """

    def __init__(
        self,
        objective: nn.Module,
        n_steps: int,
        batch_size: int,
        seed: int,
        device: torch.device,
        *,
        from_export: bool = False,
        pretrained: Iterable[nn.Parameter] = (),
    ) -> None:
        self.step = 0
        self.n_steps = n_steps
        self._objective = objective.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._seed = seed
        self._random = BatchRandom(torch.Generator(device), batch_size)
        # A dict finds a tensor by its identity, whereas a list would compare the tensors' values.
        slow = dict.fromkeys(pretrained)
        parameters = [parameter for parameter in objective.parameters() if parameter not in slow]
        self._optimisers = _scaled_optimisers(parameters) if from_export else _usual_optimisers(parameters, list(slow))

    def run(self) -> Iterator[float]:
        """Take the remaining steps, yielding the loss after each."""
        while self.step < self.n_steps:
            self._random.generator.manual_seed(self._seed * _SEED_STRIDE + self.step)
            # Reverb tails decay into denormal numbers, on which most CPUs are very slow.
            torch.set_flush_denormal(True)
            loss = self._objective(self._random)
            self._objective.zero_grad()
            loss.backward()
            torch.set_flush_denormal(False)
            warm_up = (self.step + 1) / WARM_UP_STEPS
            cool_down = (1 - self.step / self.n_steps) / COOL_DOWN_SHARE
            for optimiser in self._optimisers:
                optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * min(1, warm_up, cool_down)
                optimiser.step()
            self.step += 1
            yield loss.item()

    def finish(self, checkpoint: Path, name: str, tally: Tally, say: Callable[[str], None]) -> None:
        """Train to the last step, resuming from the file `checkpoint` if it exists and keeping it up to date.

        Progress is shown on `tally` and told to `say`, with `name` for what is being trained.
        """
        if checkpoint.exists():
            self.resume(checkpoint)
            say(f"Resuming {name} after step {self.step:,}")
        losses = []
        saved_at_s = time.monotonic()
        for loss in tally.track(self.run(), f"Training {name}", self.n_steps - self.step):
            losses.append(loss)
            if self.step == self.n_steps or time.monotonic() - saved_at_s > CHECKPOINT_EVERY_S:
                self.save(checkpoint)
                say(f"Step {self.step:,} of {self.n_steps:,}: loss {fmean(losses):.3f}")
                losses = []
                saved_at_s = time.monotonic()

    def save(self, path: Path) -> None:
        """Write a checkpoint atomically."""
        optimisers = [optimiser.state_dict() for optimiser in self._optimisers]
        partial = path.with_suffix(".partial")
        torch.save({"step": self.step, "lesson": self._objective.state_dict(), "optimisers": optimisers}, partial)
        partial.replace(path)

    def resume(self, path: Path) -> None:
        """Load a checkpoint. Only tensors and plain values are read, so the file cannot run code."""
        try:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        except (OSError, EOFError, RuntimeError, pickle.UnpicklingError) as error:
            raise InputError(
                f"the checkpoint {path} is missing or damaged: delete its folder to begin again"
            ) from error
        self.step = checkpoint["step"]
        self._objective.load_state_dict(checkpoint["lesson"])
        for optimiser, state in zip(self._optimisers, checkpoint["optimisers"], strict=True):
            optimiser.load_state_dict(state)


def _usual_optimisers(parameters: list[nn.Parameter], pretrained: list[nn.Parameter]) -> list[torch.optim.Optimizer]:
    wide = dict.fromkeys(each for each in parameters if each.ndim > 1 and len(each) >= MUON_MIN_OUTPUTS)
    optimisers: list[torch.optim.Optimizer] = []
    if wide:
        optimisers.append(Muon(list(wide), lr=MUON_RATE, weight_decay=MUON_WEIGHT_DECAY))
    optimisers.append(
        torch.optim.AdamW([each for each in parameters if each not in wide], lr=ADAM_RATE, weight_decay=0)
    )
    if pretrained:
        optimisers.append(torch.optim.Adam(pretrained, lr=PRETRAINED_RATE))
    return optimisers


def _scaled_optimisers(parameters: list[nn.Parameter]) -> list[torch.optim.Optimizer]:
    """Give each parameter a rate that suits its size, because an export folds a different scale into each layer."""
    sizes = [max(each.square().mean().sqrt().item(), FINE_TUNING_MIN_SIZE) for each in parameters]
    return [torch.optim.Adam([each], lr=FINE_TUNING_RATE * size) for each, size in zip(parameters, sizes, strict=True)]
