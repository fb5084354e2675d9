"""Runs on many machines: Temporal hands out all the work, and PostgreSQL holds all that is said."""

from moot.core._errors import needs_extra

with needs_extra("a cluster", "cluster"):
    import asyncpg  # noqa: F401
    import temporalio  # noqa: F401

from moot.cluster._worker import Worker

__all__ = ["Worker"]
