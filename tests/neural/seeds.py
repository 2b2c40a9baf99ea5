"""Makes the seeds that tracks and runs need, without searching any audio."""

from acd_core.neural.retrieve import Candidate
from acd_core.neural.verify import Seed


def seed_at(*, query_frame, reference_frame):
    """Return a weak seed in recording 1, with no change of tempo or pitch, that covers 50 frames to each side."""
    return Seed(
        Candidate(recording=1, query_frame=query_frame, reference_frame=reference_frame, tempo=1, similarity=0.5),
        query_frame=query_frame,
        reference_frame=reference_frame,
        tempo=1,
        pitch_bins=0,
        start_frame=query_frame - 50,
        stop_frame=query_frame + 50,
        z_score=8,
        spread=1,
        other_pitch=1,
        other_time=1,
    )
