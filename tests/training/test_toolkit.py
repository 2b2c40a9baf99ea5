import textwrap

import numpy as np
import pytest
import torch

from acd_core import Tally
from acd_core.training import toolkit


@pytest.mark.slow
def test_the_example_in_the_docstring_learns_a_line(tmp_path):
    torch.manual_seed(0)
    inputs = torch.linspace(-1, 1, 50)[:, None]
    names = vars(toolkit) | {"torch": torch, "Tally": Tally, "work": tmp_path, "inputs": inputs, "targets": inputs / 4}
    example = toolkit.__doc__.split("one batch:")[1].split("This module")[0]

    exec(textwrap.dedent(example), names)

    weights = torch.load(tmp_path / "line.pt")["lesson"]
    assert weights["network.weight"].item() == pytest.approx(0.25, abs=0.05)


def test_fitted_log_odds_give_each_groups_share_of_true_labels():
    features = np.repeat([0.0, 1.0], 4)[:, None]
    labels = np.array([1, 0, 0, 0, 1, 1, 1, 0])

    (slope,), bias = toolkit.fit_log_odds(features, labels, np.ones(8), np.zeros(8), penalty=0)

    assert bias == pytest.approx(np.log(1 / 3), abs=0.02)
    assert bias + slope == pytest.approx(np.log(3), abs=0.02)
