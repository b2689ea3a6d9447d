"""A formula's syntax, terms and roles. Nothing here reads a row of data."""
