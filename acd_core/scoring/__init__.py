"""Scores any system's matches against the truth."""

from acd_core.scoring.report import Report, score

__all__ = ["Report", "score"]
