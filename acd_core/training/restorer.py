"""The restorer network, which estimates the sketch of a query's original cell by cell, and its training objective.

The layer sizes, the weights of the losses and the other values in this file were set by hand.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from acd_core.neural import sketch
from acd_core.neural.frontend import N_BINS
from acd_core.training import augmentation
from acd_core.training.corpus import Corpus, power_table
from acd_core.training.network import convolution, nearby_mean
from acd_core.training.randomness import BatchRandom
from acd_core.training.sampler import SPEECH_EXPONENT, Edited, Sampler

# A crop is about 3 s long, and a multiple of the network's stride.
CROP_FRAMES = 96
# The loss fades out once a true alignment is this many standard deviations above chance, so that training is spent on
# the copies that are hard to find.
TARGET_Z_SCORE = 9.0


class Restorer(nn.Module):
    """A U-Net that maps power (batch, n_frames, 128) to two planes (batch, 2, n_frames, 128).

    The first plane is the template, which is the best weighting of the cells to search with: it discounts what other
    sound covers, and what many sounds share. The second plane is the expected sign of each cell of the original's
    sketch. The number of frames must be a multiple of `neural.judge.RESTORED_FRAMES`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.fine = convolution(4, 32, (4, 4), (2, 2))
        self.middle = convolution(32, 48, (3, 3), (2, 2))
        self.coarse = convolution(48, 64, (3, 3), (2, 2))
        # This block widens the view of the coarsest level, first across frequency and then across time.
        self.survey = nn.Sequential(convolution(64, 64, (1, 7)), convolution(64, 64, (5, 1)))
        self.to_middle = convolution(64, 48, (1, 1))
        self.to_fine = convolution(48, 32, (3, 3))
        # For both planes and each of four cells, the outputs are a gain on the contrast and an offset. They start near
        # 0, so the untrained network passes the contrast on.
        self.out = nn.Conv2d(32, 16, 3, padding=1)
        self.out.weight.data *= 0.1
        nn.init.zeros_(self.out.get_parameter("bias"))

    def forward(self, power: Tensor) -> Tensor:
        n_nearby = 2 * sketch.NEARBY_FRAMES + 1
        loudness = nearby_mean(power.mean(dim=2, keepdim=True), n_nearby) + 1e-12
        level = torch.log(power + sketch.FLOOR * loudness)
        sharp = level @ torch.from_numpy(sketch.frequency_contrast(sketch.NEARBY_BINS)).to(power.device)
        contrast = sharp - nearby_mean(sharp, n_nearby)
        # This plane tells each cell its pitch. Adding 0 * level gives it the input's shape, even in the ONNX export.
        height = torch.linspace(-1.5, 1.5, N_BINS, device=power.device) + 0 * level
        planes = torch.stack([contrast, sharp, 0.4 * (level - loudness.log()) + 1.2, height], dim=1)
        fine = self.fine(planes.contiguous(memory_format=torch.channels_last))
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = middle + functional.interpolate(self.to_middle(coarse + self.survey(coarse)), scale_factor=2)
        fine = fine + functional.interpolate(self.to_fine(middle), scale_factor=2)
        cells = functional.pixel_shuffle(self.out(fine), 2).contiguous()
        return (0.4 + cells[:, :2]) * torch.tanh(contrast)[:, None] + cells[:, 2:]


class RestorerObjective(nn.Module):
    """Draws a batch of edited copies, and returns the restorer's loss on them."""

    def __init__(self, network: Restorer, sampler: Sampler, corpus: Corpus, device: torch.device) -> None:
        super().__init__()
        self.network = network
        self._sampler = sampler
        contrasts = (sketch.contrast(power_table()[corpus[number].levels]) for number in range(len(corpus)))
        self._packed = torch.tensor(sketch.Sketch.unpack(b"".join(map(sketch.pack, contrasts))).packed, device=device)
        self._signs = torch.tensor(sketch.BITS, device=device) * 2.0 - 1

    def forward(self, random: BatchRandom) -> Tensor:
        edited = self._sampler.waveform_edited(CROP_FRAMES, random)
        # Training on still louder talk finds no more copies under it, and fewer under lighter edits.
        gain = random.gain(-14, 11) * random.chance(0.55)
        overlay = self._sampler.overlays(CROP_FRAMES, random, SPEECH_EXPONENT)
        power = augmentation.mix_and_filter(edited.power, overlay, gain, random) * edited.present
        signs = self._sketches(edited)
        template, expected = self.network(power).unbind(1)
        shortfall = functional.softplus((TARGET_Z_SCORE - _z_scores(template, signs)) / 3).mean()
        # A z-score does not depend on the template's scale, so the last term is there to fix that scale.
        loss: Tensor = 2 * shortfall + 3 * (expected - signs).square().mean() + 0.2 * (template - signs).square().mean()
        return loss

    def _sketches(self, edited: Edited) -> Tensor:
        """Return the signs of the originals' sketches, aligned with the copies as the verifier would align them."""
        rows = edited.frames / sketch.ROW_FRAMES
        before, after = (
            self._packed[(rows[..., 0].long() + step) * sketch.ROW_FRAMES % len(self._packed)] for step in (0, 1)
        )
        signs = [self._signs[packed.int()].flatten(2) * packed.any(2, keepdim=True) for packed in (before, after)]
        between = torch.lerp(signs[0], signs[1], rows.frac().float()) * edited.present
        bins = (torch.arange(N_BINS, device=rows.device) - edited.pitch_bins.round()).long()
        return between.gather(2, bins.clamp(0, N_BINS - 1).expand_as(between)) * ((bins >= 0) & (bins < N_BINS))


def _z_scores(template: Tensor, signs: Tensor) -> Tensor:
    """Return the correlation of each template with its original, in standard deviations of wrong alignments.

    The wrong alignments are those with the batch's other originals, and with its own at wrong pitches, at every lag.
    """
    ours, theirs = torch.fft.rfft(template, dim=1), torch.fft.rfft(signs, dim=1).conj()
    transposed = torch.stack([theirs.roll(bins, dims=2) for bins in (-10, -6, 6, 10)], dim=1)
    # By Parseval's theorem, the mean square over all lags can be had from the spectra.
    others, own = (
        torch.view_as_real(sums).square().sum(dim=(2, 3)) * 2 / CROP_FRAMES**2
        for sums in (torch.einsum("bkf,nkf->bnk", ours, theirs), torch.einsum("bkf,bnkf->bnk", ours, transposed))
    )
    variance = 0.6 * (others.sum(dim=1) - others.diagonal()) / max(len(others) - 1, 1) + 0.4 * own.mean(dim=1)
    return (template * signs).sum(dim=(1, 2)) / (variance.clamp(min=0) + 1e-3).sqrt()
