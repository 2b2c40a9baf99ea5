"""Writes matches as one self-contained HTML page, on which each can be seen and heard."""

from acd_core.report.page import write_report

__all__ = ["write_report"]
