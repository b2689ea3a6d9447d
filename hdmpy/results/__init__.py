"""The result classes, and how fits are labelled as such."""
