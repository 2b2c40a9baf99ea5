import numpy as np
import pytest
import torch

from acd_core.neural.examiner import N_FACTS
from acd_core.neural.fine_structure import IN_PHASE, N_BANDS, N_PLANES
from acd_core.neural.model import open_session
from acd_core.training.examiner import Examination, Examiner, ExaminerObjective
from acd_core.training.export import export_examiner
from acd_core.training.trainer import Trainer

pytestmark = pytest.mark.slow


def examination(rng, n_patches, *, is_copy):
    """Return a match that the search is sure of, and that only its planes show to be true or false."""
    planes = rng.normal(0, 0.1, (N_PLANES, n_patches, N_BANDS)).astype(np.float32)
    planes[IN_PHASE] += 0.5 * is_copy
    return Examination(planes, np.zeros(N_FACTS, np.float32), log_odds=3.0, is_copy=is_copy)


def test_the_examiner_learns_to_overrule_the_search_and_the_export_takes_any_length():
    rng = np.random.default_rng(0)
    examinations = [examination(rng, 5 + number % 3, is_copy=bool(number % 2)) for number in range(60)]
    torch.manual_seed(0)
    examiner = Examiner()

    list(Trainer(ExaminerObjective(examiner, examinations), 80, 16, 0, torch.device("cpu")).run())
    session = open_session(export_examiner(examiner))

    for n_patches in (4, 50):
        for is_copy in (False, True):
            planes, facts, log_odds, _ = examination(rng, n_patches, is_copy=is_copy)
            ((correction,),) = session.run(None, {"planes": planes[None], "facts": facts[None]})
            assert (log_odds + correction > 0) == is_copy
