import numpy as np
import pytest
import torch

from acd_core.neural.evidence import N_MEASURES
from acd_core.neural.history import TEMPLATE
from acd_core.neural.model import open_session
from acd_core.neural.track import INSIDE, N_CELL_PLANES, SIGN
from acd_core.training.export import export_scorer
from acd_core.training.scorer import CELL_STEP, CorrectorObjective, Example, PerceptronsObjective, Scorer
from acd_core.training.trainer import Trainer

pytestmark = pytest.mark.slow


def example(rng, n_rows, *, is_copy):
    """Return a run whose measures say nothing, and whose template agrees with its signs only if it is a copy."""
    cells = rng.choice([-1, 1], (N_CELL_PLANES, n_rows, 128))
    cells[INSIDE] = 1
    if is_copy:
        cells[TEMPLATE] = cells[SIGN]
    return Example((cells / CELL_STEP).astype(np.int8), np.zeros(N_MEASURES, np.float32), 0, is_copy, 1.0)


def test_the_perceptrons_learn_odds_that_no_line_could_give():
    rng = np.random.default_rng(0)
    measures, chances = rng.uniform(-1, 1, (20_000, N_MEASURES)).astype(np.float32), rng.uniform(0, 2, 20_000)
    log_odds = 8 * np.abs(measures[:, 1]) - 4
    are_copies = rng.random(20_000) < 1 / (1 + np.exp(chances - log_odds))
    examples = [Example(None, *each, weight=1.0) for each in zip(measures, chances, are_copies, strict=True)]
    torch.manual_seed(0)
    scorer = Scorer(examples)

    list(Trainer(PerceptronsObjective(scorer, examples), 200, 256, 0, torch.device("cpu")).run())

    learnt = scorer(torch.zeros(500, N_CELL_PLANES, 8, 128), torch.from_numpy(measures[:500])).detach().numpy()
    assert np.abs(learnt - log_odds[:500]).mean() < 0.7


def test_the_corrector_learns_from_the_cells_and_the_export_takes_any_length():
    rng = np.random.default_rng(0)
    examples = [example(rng, 24 + number % 3, is_copy=bool(number % 2)) for number in range(120)]
    torch.manual_seed(0)
    scorer = Scorer(examples)

    list(Trainer(CorrectorObjective(scorer, examples), 80, 16, 0, torch.device("cpu")).run())
    session = open_session(export_scorer(scorer))

    for n_rows in (25, 216):
        for is_copy in (False, True):
            cells, measures, *_ = example(rng, n_rows, is_copy=is_copy)
            inputs = {"cells": cells[None] * np.float32(CELL_STEP), "measures": measures[None]}
            ((log_odds,),) = session.run(None, inputs)
            assert (log_odds > 0) == is_copy
            assert log_odds == pytest.approx(scorer(*map(torch.from_numpy, inputs.values())).item(), abs=1e-3)
