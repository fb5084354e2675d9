"""Token counts without a tokenizer, for when a service has not given its own."""

import re

from moot.core._data import encode
from moot.core._images import Size, most_tokens
from moot.core.requests import IMAGE_TOKENS, Reply, Request, Turn

_LETTERS = bytes(range(65, 91)) + bytes(range(97, 123)) + b" "
_WIDE = bytes(range(128, 256))
#: Maps lower-case letters to `a`, capitals to `A`, the rest of base64's alphabets to `0`, and all else to a space.
_SHAPES = bytes(
    ord("a" if each.islower() else "A" if each.isupper() else "0" if each.isdigit() or each in b"+/-_" else " ")
    for each in (bytes([byte]) for byte in range(256))
)
_UNBROKEN = bytes.maketrans(b"A0", b"aa")
#: A run of this many characters with no break is treated as encoded data, not words.
_LONG_RUN = b"a" * 48
_LONG_RUNS = re.compile(_LONG_RUN + b"+")
_PADDING = re.compile(rb"(.)\1{7,999}")
#: The tokens that a chat template adds: to a request, to each turn, and to explain tools.
FRAMING, TURN_FRAMING, TOOL_FRAMING = 32, 6, 128


def estimate(text: str | bytes) -> int:
    """Estimate the tokens in a text. The estimate is on the high side for common tokenizers.

    One token is counted for three letters, two bytes of other scripts, or one digit or sign. Encoded data, such as
    base64, counts a token for each byte.
    """
    raw = text.encode(errors="replace") if isinstance(text, str) else text
    shapes, encoded = raw.translate(_SHAPES), 0
    if _LONG_RUN in (runs := shapes.translate(_UNBROKEN)):
        for found in _LONG_RUNS.finditer(runs):
            run = raw[found.start() : found.end()]
            # Padding, or a few characters repeated, makes long tokens.
            if len(set(run[:4096])) > 3 and len(run := _PADDING.sub(b"", run)) >= len(_LONG_RUN):
                encoded += len(run) - _as_words(run)
    # Shorter pieces of encoded data are recognized by capitals in the middle of words.
    return min(_as_words(raw) + encoded + 2 * shapes.count(b"aA"), len(raw))


def _as_words(raw: bytes) -> int:
    rest = raw.translate(None, _LETTERS)
    signs = len(rest.translate(None, _WIDE))
    return -((len(rest) - len(raw)) // 3) - (signs - len(rest)) // 2 + signs


def head(text: str, tokens: int) -> str:
    """Return as much of the start of `text` as fits in `tokens`, by moot's estimate."""
    text = text[: 3 * tokens]
    while (size := estimate(text)) > tokens:
        text = text[: min(len(text) * tokens // size, len(text) - 1)]
    return text


def clip(text: str, tokens: int) -> str:
    """Shorten `text` to about `tokens` by removing its middle. A text that already fits is returned unchanged."""
    if len(text) <= 3 * tokens and estimate(text) <= tokens:
        return text
    return f"{head(text, tokens // 2)} […] {head(text[: -3 * tokens - 1 : -1], tokens // 2)[::-1]}"


def estimate_input(request: Request) -> int:
    setup, new = request.setup, []
    turn: Turn | None = request.last
    while turn and not turn.tokens:
        new.append(turn)
        turn = turn.before
    for turn in reversed(new):
        hidden = estimate(encode((turn.calls, turn.extra))) if turn.calls or turn.extra else 0
        hidden = IMAGE_TOKENS * len(turn.images) or hidden
        turn.tokens = (turn.before.tokens if turn.before else 0) + TURN_FRAMING + estimate(turn.text) + hidden
    tools = TOOL_FRAMING + estimate(encode(setup.tools)) if setup.tools else 0
    return FRAMING + estimate(setup.instructions) + tools + request.last.tokens


def likely_input(request: Request) -> int:
    """Return the likely input tokens: the service's last count, plus an estimate of the turns since then.

    This is closer than `estimate_input`, which is on the high side.
    """
    whole = estimate_input(request)
    turn: Turn | None = request.last
    while turn and not turn.counted:
        turn = turn.before
    return max(turn.counted + request.last.tokens - turn.tokens, whole // 2) if turn else whole


def estimate_output(reply: Reply) -> int:
    return estimate(reply.text) + sum(estimate(call.name + call.arguments) for call in reply.calls)


def most_input(request: Request, setup_bytes: int, model: str = "") -> int:
    """Return an upper bound on the input tokens. No tokenizer makes more than one token from a byte.

    Without the `model`'s name, images count at the most expensive rate.
    """
    framing = FRAMING + TOOL_FRAMING * bool(request.setup.tools)
    return framing + setup_bytes + request.last.size + _surcharge(request.last.image_sizes, model)


def cautious_input(request: Request, model: str = "") -> int:
    """Return the input tokens that a call may reserve when no other call is using its budget.

    This is the estimate, with the maximum for each image that the service has not yet counted.
    """
    whole, last = estimate_input(request), request.last
    turn: Turn | None = last if last.image_sizes else None
    while turn and not turn.counted:
        turn = turn.before
    if turn is None:
        return whole + _surcharge(last.image_sizes, model)
    new_images = last.image_sizes[len(turn.image_sizes) :]
    return max(whole, turn.counted + last.tokens - turn.tokens) + _surcharge(new_images, model)


def _surcharge(sizes: tuple[Size, ...], model: str) -> int:
    """The most that images can cost beyond what `estimate_input` counts for them."""
    return sum(most_tokens(size, model) - IMAGE_TOKENS for size in sizes) if sizes else 0
