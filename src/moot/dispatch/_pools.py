"""The names of worker pools, and the priorities that decide which work gets a worker first."""

#: The pool of the workers that take whole runs.
ANY = "any"
#: Temporal's priorities. The lowest number goes first.
INTERACTIVE, NORMAL, BATCH = 2, 3, 4
