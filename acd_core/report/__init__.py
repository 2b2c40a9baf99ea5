"""Matches as one HTML page, to see and to hear."""

from acd_core.report.page import write_report

__all__ = ["write_report"]
