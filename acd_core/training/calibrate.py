"""Fits a model's calibration: the correction that the scorer's log odds need, with this model and on this audio."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acd_core.errors import UsageError
from acd_core.neural.calibration import Calibration
from acd_core.neural.fitting import fit
from acd_core.training.trials import Outcome

# These values were set by hand.
# The fit is refused with fewer true, or fewer false, candidates than this.
MIN_EXAMPLES = 5
# The scorer has learnt from far more trials than these, so L2 penalties hold the correction near 0.
WEIGHT_PENALTY = 30.0
BIAS_PENALTY = 3.0


def calibrate(outcomes: Sequence[Outcome]) -> Calibration:
    """Fit a calibration to the outcomes of trials. Raise UsageError if there are too few of either kind."""
    n_true = sum(each.is_copy for each in outcomes)
    if min(n_true, len(outcomes) - n_true) < MIN_EXAMPLES:
        raise UsageError(
            f"too little to calibrate on ({n_true} true and {len(outcomes) - n_true} false candidates): "
            "use more audio, steps or queries"
        )
    labels, measures, weights, _ = map(np.array, zip(*outcomes, strict=True))
    offsets = np.array([Calibration().log_odds(each.measures) for each in outcomes])
    # The last measure is the log of the query's chances of a false match, whose weight is fixed.
    return fit(measures[:, :-1], labels, weights, offsets, stiffness=WEIGHT_PENALTY, bias_stiffness=BIAS_PENALTY)
