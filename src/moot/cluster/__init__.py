"""Run teams on many machines. Temporal distributes the work, and PostgreSQL holds the journal."""

from moot.core._errors import needs_extra

with needs_extra("a cluster", "cluster"):
    import asyncpg  # noqa: F401
    import temporalio  # noqa: F401

from moot.cluster._worker import Worker

__all__ = ["Worker"]
