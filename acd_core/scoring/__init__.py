"""Scores any system's matches against the truth, and measures methods that rank whole clips.

Plugins import the names below from this package, and not from its modules.
"""

from acd_core.scoring.ranking import equal_error_rate, retrieval
from acd_core.scoring.report import Report, score

__all__ = ["Report", "equal_error_rate", "retrieval", "score"]
