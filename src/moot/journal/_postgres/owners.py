"""The queries that a cluster's workers make about runs and their owners. None of them claims a run."""

from moot.journal._entries import RunInfo
from moot.journal._postgres.database import Database

#: Whether an earlier turn of the run's session has not ended. A worker does not take such a run, because the run could
#: fill the worker slot that the earlier turns need.
BEHIND = """EXISTS (
    SELECT FROM moot.runs AS earlier
    WHERE earlier.session = runs.session AND earlier.turn < runs.turn AND earlier.queue IS NOT NULL)"""
WAITING = f"""
SELECT number, checked FROM moot.runs WHERE queue = $1 AND owner IS NULL AND {{which}}
    AND since < now() - interval '2 seconds' AND NOT {BEHIND}"""
# Finds the runs whose owner is dead or frozen. Owners are few, so the query jumps from one owner to the next in the
# index. It also finds the runs with no owner that Temporal should hand out next: the oldest, and the newest, which may
# have a higher priority. `checked` stops every worker from asking Temporal about the same runs.
# Without `owner` in ORDER BY, or with `which` as a parameter, PostgreSQL would read the whole backlog.
OVERDUE = f"""
WITH RECURSIVE owners AS (
    SELECT min(owner) AS found FROM moot.runs WHERE queue IS NOT NULL
    UNION ALL SELECT (SELECT min(owner) FROM moot.runs WHERE queue IS NOT NULL AND owner > found)
    FROM owners WHERE found IS NOT NULL
), dead AS MATERIALIZED (
    SELECT found FROM owners WHERE NOT moot.alive(found, '-infinity')
), overdue AS (
    (SELECT number FROM moot.runs WHERE queue = $1 AND owner IN (TABLE dead) AND {{which}}
        AND checked < now() - interval '0.4 seconds' ORDER BY checked LIMIT 100)
    UNION ALL
    SELECT number FROM (
        ({WAITING} ORDER BY owner, since LIMIT 25) UNION ALL ({WAITING} ORDER BY owner DESC, since DESC LIMIT 10)
    ) AS waiting WHERE checked < now() - interval '2 seconds'
)
UPDATE moot.runs SET checked = now() WHERE number IN (
    SELECT number FROM moot.runs WHERE number IN (TABLE overdue) AND checked < now() - interval '0.4 seconds'
    FOR NO KEY UPDATE SKIP LOCKED)
RETURNING id"""
TIDY = """
WITH stray AS (
    DELETE FROM moot.payloads USING moot.runs WHERE number = run AND (runs.lease <> payloads.lease OR owner IS NULL))
DELETE FROM moot.inbox USING moot.runs WHERE number = run AND (runs.lease <> inbox.lease OR status <> 'running')"""
BEFORE_CLAIM = f"""
SELECT {BEHIND}, ARRAY(SELECT letter FROM moot.inbox WHERE run = number AND inbox.lease = runs.lease ORDER BY inbox.id)
FROM moot.runs WHERE id = $1 AND queue IS NOT NULL"""
STANDING = "SELECT CASE WHEN queue IS NULL THEN status END FROM moot.runs WHERE id = $1"
NEXT_TURN = "SELECT id FROM moot.runs WHERE session = $1 AND turn > $2 AND queue IS NOT NULL ORDER BY turn LIMIT 1"
GIVE_UP = """
UPDATE moot.runs SET status = 'failed', reason_code = 'error', reason = $2, queue = NULL, owner = NULL, lease = 0
WHERE id = $1"""


async def is_alive(db: Database, owner: int) -> bool:
    [(alive,)] = await db.ask("SELECT moot.alive($1, '-infinity')", owner)
    return bool(alive)


async def overdue(db: Database, queue: str, *, only_parts: bool) -> list[str]:
    """Return the ids of the runs that a worker should have taken by now."""
    query = OVERDUE.format(which="whole IS NOT NULL" if only_parts else "true")
    return [run_id for (run_id,) in await db.ask(query, queue)]


async def tidy(db: Database) -> None:
    """Delete the payloads and letters that were meant for a run's former owner."""
    await db.ask(TIDY)


async def before_claim(db: Database, run_id: str) -> tuple[bool, list[bytes]]:
    """Return whether a run must wait for an earlier turn of its session, and the letters that no owner has read."""
    [(is_behind, letters)] = await db.ask(BEFORE_CLAIM, run_id) or [(False, [])]
    return is_behind, letters


async def ending(db: Database, run_id: str) -> str | None:
    """Return a run's status, or None if the cluster still has to execute the run."""
    [(status,)] = await db.ask(STANDING, run_id) or [("deleted",)]
    return str(status) if status else None


async def next_turn(db: Database, info: RunInfo) -> str | None:
    return next((str(run_id) for (run_id,) in await db.ask(NEXT_TURN, info.session, info.turn)), None)


async def give_up(db: Database, run_id: str, reason: str) -> None:
    """Fail a run whose record cannot be read."""
    await db.ask(GIVE_UP, run_id, reason)
