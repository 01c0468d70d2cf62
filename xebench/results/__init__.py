"""Summaries, statistics and what gets published."""
