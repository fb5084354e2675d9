"""A team run on each row of a table. Each row is a run of its own, and only the public API is used."""
