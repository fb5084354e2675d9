"""Why something ended, as a code that programs can test. The reason's text is only for people."""

from enum import StrEnum


class ReasonCode(StrEnum):
    """Why a run ended, as a code that a program can test.

    It is the `reason_code` of a result, an error or a listed run. A code equals its name in lower case, so
    `result.reason_code == "budget"` works.
    """

    #: The run was cancelled, and the same id does not start it again.
    CANCELLED = "cancelled"
    #: The run's process was told to end. Running the same id, or restarting its server, continues the run.
    INTERRUPTED = "interrupted"
    #: The caller stopped following the run, which goes on in a cluster.
    DETACHED = "detached"
    #: The run is waiting for a worker.
    QUEUED = "queued"
    #: The run is waiting for a person's answer.
    QUESTION = "question"
    #: The run needed a person's answer, but nobody could be asked.
    UNANSWERED = "unanswered"
    #: The run's budget of calls, tokens or money is used up.
    BUDGET = "budget"
    #: The budget of one member is used up. Raising the run's budget does not help.
    MEMBER_BUDGET = "member_budget"
    #: The run has no budget, and has reached the default limit on model calls.
    DEFAULT_CALL_LIMIT = "default_call_limit"
    #: A budget in seconds is used up, or a tool or a model took too long.
    TIMEOUT = "timeout"
    #: A limit on steps, turns, rounds or plans was reached.
    STEP_LIMIT = "step_limit"
    #: The same move was repeated with nothing changed.
    STALLED = "stalled"
    #: A reply reached its limit of tokens.
    CUT_OFF = "cut_off"
    #: No answer had the right type and passed the checks.
    INVALID_OUTPUT = "invalid_output"
    #: A vote or a blackboard found no answer that enough members support.
    NO_AGREEMENT = "no_agreement"
    #: The team ended without the output that it was to give.
    NO_OUTPUT = "no_output"
    #: A person refused a tool call.
    NOT_APPROVED = "not_approved"
    #: A side effect may or may not have happened.
    IN_DOUBT = "in_doubt"
    #: A guardrail blocked the task or the answer.
    BLOCKED = "blocked"
    #: The model or its service refused to answer because of the content.
    REFUSED = "refused"
    #: A request was not sent, because by moot's estimate it nearly fills the model's window.
    NEARLY_FULL = "nearly_full"
    #: Text that `stream_text` has given out turned out not to be the start of the answer. The run itself goes on.
    WITHDRAWN = "withdrawn"
    #: The run is done, but some of its items or nodes failed and were left out.
    PARTIAL = "partial"
    #: A member raised `Stopped` and gave no code.
    STOPPED = "stopped"
    #: Any other failure.
    ERROR = "error"


#: The text that goes with the two codes that a store can stop a run with.
CANCELLATION_TEXTS = {ReasonCode.CANCELLED: "cancelled", ReasonCode.INTERRUPTED: "cancelled by an interruption"}
