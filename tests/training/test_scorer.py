import numpy as np
import pytest
import torch

from acd_core.neural.evidence import N_MEASURES
from acd_core.neural.history import TEMPLATE
from acd_core.neural.model import open_session
from acd_core.neural.track import INSIDE, N_CELL_PLANES, SIGN
from acd_core.training.export import export_scorer
from acd_core.training.scorer import CELL_STEP, Example, Scorer, ScorerObjective
from acd_core.training.trainer import Trainer

pytestmark = pytest.mark.slow


def example(rng, n_rows, *, is_copy):
    """Return a run whose measures say nothing, and whose template agrees with its signs only if it is a copy."""
    cells = rng.choice([-1, 1], (N_CELL_PLANES, n_rows, 128))
    cells[INSIDE] = 1
    if is_copy:
        cells[TEMPLATE] = cells[SIGN]
    return Example((cells / CELL_STEP).astype(np.int8), rng.random(N_MEASURES, np.float32), 0, is_copy, 1.0)


def test_the_scorer_learns_from_the_cells_and_its_export_takes_any_length():
    rng = np.random.default_rng(0)
    examples = [example(rng, 8 + number % 3, is_copy=bool(number % 2)) for number in range(120)]
    torch.manual_seed(0)
    scorer = Scorer(np.stack([each.measures for each in examples]))

    list(Trainer(ScorerObjective(scorer, examples), 40, 32, 0, torch.device("cpu")).run())
    session = open_session(export_scorer(scorer))

    for n_rows in (25, 216):
        for is_copy in (False, True):
            cells, measures, *_ = example(rng, n_rows, is_copy=is_copy)
            inputs = {"cells": cells[None] * np.float32(CELL_STEP), "measures": measures[None]}
            ((log_odds,),) = session.run(None, inputs)
            assert (log_odds > 0) == is_copy
            assert log_odds == pytest.approx(scorer(*map(torch.from_numpy, inputs.values())).item(), abs=1e-3)
