"""From the user's data and a formula's terms to a design: numbered columns on one sample."""
