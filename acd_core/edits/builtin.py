"""The built-in transforms, and their ranges."""

from functools import partial

from acd_core.edits import colours, overlays, timing
from acd_core.transform import Stage, Transform

TRANSFORMS = {
    "stretch": Transform(timing.stretch, (0.02, 0.15), (0.15, 0.5), Stage.WARP, either_way=True, family="warp"),
    "pitch": Transform(timing.pitch, (0.3, 2), (2, 5), Stage.WARP, either_way=True, family="warp"),
    "speed": Transform(timing.speed, (0.3, 2), (2, 5), Stage.WARP, either_way=True, family="warp"),
    "shift": Transform(timing.shift, (0.02, 0.2), (0.2, 0.5), Stage.PLACE, either_way=True, family="place"),
    "partial": Transform(timing.partial, (0.9, 0.65), (0.65, 0.4), Stage.PLACE, family="place"),
    "crop": Transform(colours.crop, (5.5, 3.5), (3.5, 2), family="band"),
    "downsample": Transform(colours.downsample, (11_025, 7000), (7000, 3500), family="band"),
    "reverb": Transform(colours.reverb, (0.15, 0.6), (0.6, 2)),
    "vocoder": Transform(colours.vocoder, (128, 80), (80, 40)),
    "noise": Transform(overlays.noise, (25, 12), (12, 0), Stage.OVERLAY),
    "background": Transform(overlays.background, (20, 10), (10, 0), Stage.OVERLAY, family="mix"),
    "mixup": Transform(overlays.mixup, (15, 6), (6, -3), Stage.OVERLAY, family="mix"),
    "mp3": Transform(partial(colours.codec, "mp3"), (64, 32), (24, 8), Stage.ENCODE, family="codec"),
    "aac": Transform(partial(colours.codec, "aac"), (64, 24), (24, 10), Stage.ENCODE, family="codec"),
    "opus": Transform(partial(colours.codec, "opus"), (48, 16), (16, 6), Stage.ENCODE, family="codec"),
}
