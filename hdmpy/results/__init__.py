"""Labelled results, summaries, tables and plots."""
