"""Notices the copies in a live stream early, by glancing at the latest audio between one chunk and the next."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from acd_core.audio import Floats, Sound
from acd_core.engine import Alignment, Descriptor
from acd_core.neural import budgets
from acd_core.neural.follower import CHUNK_FRAMES
from acd_core.neural.frontend import FRAME_S, HOP_SAMPLES, WINDOW_SAMPLES
from acd_core.neural.matcher import BRIEF_FRAMES, FIRST_CHUNK_FRAMES, AudioMatcher, AudioSearch
from acd_core.neural.retrieve import References
from acd_core.odds import SURE_SCORE
from acd_core.records import Effort

# The stream pauses for a glance half way through each chunk but the first, and again at the chunk's end. A second
# glance would announce a copy about 0.2 s sooner, and take a tenth more time.
PAUSE_EVERY_FRAMES = CHUNK_FRAMES // 2


class StreamMatcher(AudioMatcher):
    """Gives the final alignments that a file would get, and shows copies in `ongoing` before their chunk is complete.

    The glances have their own history and tracks, so they cannot change what the search of the chunks finds.
    """

    def __init__(self, descriptor: Descriptor, references: Callable[[], References], effort: Effort) -> None:
        super().__init__(descriptor, references, effort)
        self._glances = AudioSearch(descriptor, references, self._chances)
        self._next_pause = FIRST_CHUNK_FRAMES
        # Each call of the front end has a fixed cost, so samples wait until they may reach the next pause.
        self._waiting: list[Floats] = []

    def feed(self, sound: Sound) -> list[Alignment]:
        self._waiting.append(sound.narrowband)
        n_frames_at_most = (sum(map(len, self._waiting)) + WINDOW_SAMPLES) // HOP_SAMPLES
        return self._match_waiting() if self._glances.history.stop + n_frames_at_most >= self._next_pause else []

    def flush(self) -> list[Alignment]:
        return self._match_waiting() + super().flush()

    def ongoing(self) -> list[Alignment]:
        return [*super().ongoing(), *self._glances.follower.ongoing()]

    def match(self, power: Floats, *, final: bool) -> list[Alignment]:
        history, alignments = self._glances.history, []
        while (n_frames := self._next_pause - history.stop) <= len(power):
            alignments += super().match(power[:n_frames], final=False)
            history.extend(power[:n_frames])
            power = power[n_frames:]
            self._pause()
            self._next_pause += PAUSE_EVERY_FRAMES
        history.extend(power)
        return alignments + super().match(power, final=final)

    def _match_waiting(self) -> list[Alignment]:
        samples, self._waiting = np.concatenate([np.empty(0, np.float32), *self._waiting]), []
        return self.match(self._front_end.feed(samples), final=False)

    def _pause(self) -> None:
        stop = self._glances.history.stop
        recent_s = (self._chunks.history.stop - CHUNK_FRAMES) * FRAME_S
        followed = {
            each.recording for each in super().ongoing() if each.score >= SURE_SCORE and each.query_end_s > recent_s
        }
        if stop > self._chunks.history.stop:
            # Other sound would lower the fidelity of a close copy. So while one goes on, a glance could find only
            # further holders of the same passage, and those can wait for the chunk.
            if not self._chunks.follower.close_copy_fills(self._glances.history, stop - BRIEF_FRAMES):
                self._glances.search(stop - BRIEF_FRAMES, budgets.BRIEF, last=False, ignored=followed)
        else:
            # A chunk has just been searched. The glances let go of each copy that it is sure of, or that is over.
            self._glances.follower.drop_tracks(followed)
            # A track that ends as it grows is kept until the next chunk, so that its final score is seen.
            self._glances.follower.grow(last=False)
