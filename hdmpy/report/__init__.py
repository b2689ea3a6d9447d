"""All wording about a fit: summaries, notes, tables and plots."""
