"""The restorer, which guesses a query's original sketch cell by cell, and its lesson."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from acd_core.neural import sketch
from acd_core.neural.frontend import N_BINS
from acd_core.training import edits
from acd_core.training.corpus import Corpus, power_table
from acd_core.training.edits import Dice
from acd_core.training.network import convolution, nearby_mean
from acd_core.training.sampler import SPEECH, Edited, Sampler

CROP_FRAMES = 96
# The template learns most from copies that stand about this many standard deviations above chance, or fewer.
WANTED_STANDING = 9.0


class Restorer(nn.Module):
    """Maps power (batch, n_frames, 128) to (batch, 2, n_frames, 128): the template, and the expected signs.

    The template is the best weighting to search with: it discounts what is covered, and what many sounds share.
    The frames must number a multiple of RESTORED_FRAMES.
    """

    def __init__(self) -> None:
        super().__init__()
        self.fine = convolution(4, 32, (4, 4), (2, 2))
        self.middle = convolution(32, 48, (3, 3), (2, 2))
        self.coarse = convolution(48, 64, (3, 3), (2, 2))
        self.survey = nn.Sequential(convolution(64, 64, (1, 7)), convolution(64, 64, (5, 1)))
        self.to_middle, self.to_fine = convolution(64, 48, (1, 1)), convolution(48, 32, (3, 3))
        # For each plane and each of four cells, a gain on the contrast and something to add. Both start near 0.
        self.out = nn.Conv2d(32, 16, 3, padding=1)
        self.out.weight.data *= 0.1
        nn.init.zeros_(self.out.get_parameter("bias"))

    def forward(self, power: Tensor) -> Tensor:
        n_nearby = 2 * sketch.NEARBY_FRAMES + 1
        loudness = nearby_mean(power.mean(dim=2, keepdim=True), n_nearby) + 1e-12
        level = torch.log(power + sketch.FLOOR * loudness)
        sharp = level @ torch.from_numpy(sketch.frequency_contrast(sketch.NEARBY_BINS)).to(power.device)
        contrast = sharp - nearby_mean(sharp, n_nearby)
        height = torch.linspace(-1.5, 1.5, N_BINS, device=power.device) + 0 * level
        planes = torch.stack([contrast, sharp, 0.4 * (level - loudness.log()) + 1.2, height], dim=1)
        fine = self.fine(planes.contiguous(memory_format=torch.channels_last))
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = middle + functional.interpolate(self.to_middle(coarse + self.survey(coarse)), scale_factor=2)
        fine = fine + functional.interpolate(self.to_fine(middle), scale_factor=2)
        cells = functional.pixel_shuffle(self.out(fine), 2).contiguous()
        return (0.4 + cells[:, :2]) * torch.tanh(contrast)[:, None] + cells[:, 2:]


class Restoring(nn.Module):
    def __init__(self, network: Restorer, sampler: Sampler, corpus: Corpus, device: torch.device) -> None:
        super().__init__()
        self.network, self._sampler = network, sampler
        contrasts = (sketch.contrast(power_table()[corpus[number].levels]) for number in range(len(corpus)))
        self._packed = torch.tensor(sketch.Sketch.unpack(b"".join(map(sketch.pack, contrasts))).packed, device=device)
        self._signs = torch.tensor(sketch.BITS, device=device) * 2.0 - 1

    def forward(self, dice: Dice) -> Tensor:
        edited = self._sampler.real(CROP_FRAMES, dice)
        gain = dice.gain(-14, 11) * dice.chance(0.55)
        power = edits.cover(edited.power, self._sampler.overlays(CROP_FRAMES, dice, SPEECH), gain, dice) * edited.heard
        signs = self._sketches(edited)
        template, expected = self.network(power).unbind(1)
        shortfall = functional.softplus((WANTED_STANDING - standing(template, signs)) / 3).mean()
        # The last term only gives the template a scale.
        loss: Tensor = 2 * shortfall + 3 * (expected - signs).square().mean() + 0.2 * (template - signs).square().mean()
        return loss

    def _sketches(self, edited: Edited) -> Tensor:
        """Return the originals' sketches as the verifier would lay them over the copies."""
        rows = edited.frames / sketch.ROW_FRAMES
        before, after = (
            self._packed[(rows[..., 0].long() + step) * sketch.ROW_FRAMES % len(self._packed)] for step in (0, 1)
        )
        signs = [self._signs[packed.int()].flatten(2) * packed.any(2, keepdim=True) for packed in (before, after)]
        between = torch.lerp(signs[0], signs[1], rows.frac().float()) * edited.heard
        bins = (torch.arange(N_BINS, device=rows.device) - edited.pitch_bins.round()).long()
        return between.gather(2, bins.clamp(0, N_BINS - 1).expand_as(between)) * ((bins >= 0) & (bins < N_BINS))


def standing(template: Tensor, signs: Tensor) -> Tensor:
    """Return each true line's sum, in standard deviations of those through other crops and at wrong pitches."""
    ours, theirs = torch.fft.rfft(template, dim=1), torch.fft.rfft(signs, dim=1).conj()
    transposed = torch.stack([theirs.roll(bins, dims=2) for bins in (-10, -6, 6, 10)], dim=1)
    # By Parseval's theorem, the mean square over all lags.
    others, own = (
        torch.view_as_real(sums).square().sum(dim=(2, 3)) * 2 / CROP_FRAMES**2
        for sums in (torch.einsum("bkf,nkf->bnk", ours, theirs), torch.einsum("bkf,bnkf->bnk", ours, transposed))
    )
    variance = 0.6 * (others.sum(dim=1) - others.diagonal()) / max(len(others) - 1, 1) + 0.4 * own.mean(dim=1)
    return (template * signs).sum(dim=(1, 2)) / (variance.clamp(min=0) + 1e-3).sqrt()
