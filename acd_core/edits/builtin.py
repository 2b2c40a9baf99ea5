"""The built-in transforms, with the range of each one's amount for easy and for hard queries.

The ranges were set by hand. Each function's own parameter gives the unit of its amount.
"""

from functools import partial

from acd_core.edits import colours, overlays, timing
from acd_core.transform import Stage, Transform

TRANSFORMS = {
    "stretch": Transform(
        timing.stretch, easy=(0.02, 0.15), hard=(0.15, 0.5), stage=Stage.WARP, either_way=True, family="warp"
    ),
    "pitch": Transform(timing.pitch, easy=(0.3, 2), hard=(2, 5), stage=Stage.WARP, either_way=True, family="warp"),
    "speed": Transform(timing.speed, easy=(0.3, 2), hard=(2, 5), stage=Stage.WARP, either_way=True, family="warp"),
    "shift": Transform(
        timing.shift, easy=(0.02, 0.2), hard=(0.2, 0.5), stage=Stage.PLACE, either_way=True, family="place"
    ),
    "partial": Transform(timing.partial, easy=(0.9, 0.65), hard=(0.65, 0.4), stage=Stage.PLACE, family="place"),
    "crop": Transform(colours.crop, easy=(5.5, 3.5), hard=(3.5, 2), family="band"),
    "downsample": Transform(colours.downsample, easy=(11_025, 7000), hard=(7000, 3500), family="band"),
    "reverb": Transform(colours.reverb, easy=(0.15, 0.6), hard=(0.6, 2)),
    "vocoder": Transform(colours.vocoder, easy=(128, 80), hard=(80, 40)),
    "noise": Transform(overlays.noise, easy=(25, 12), hard=(12, 0), stage=Stage.OVERLAY),
    "background": Transform(overlays.background, easy=(20, 10), hard=(10, 0), stage=Stage.OVERLAY, family="mix"),
    "mixup": Transform(overlays.mixup, easy=(15, 6), hard=(6, -3), stage=Stage.OVERLAY, family="mix"),
    "mp3": Transform(partial(colours.codec, "mp3"), easy=(64, 32), hard=(24, 8), stage=Stage.ENCODE, family="codec"),
    "aac": Transform(partial(colours.codec, "aac"), easy=(64, 24), hard=(24, 10), stage=Stage.ENCODE, family="codec"),
    "opus": Transform(partial(colours.codec, "opus"), easy=(48, 16), hard=(16, 6), stage=Stage.ENCODE, family="codec"),
}
