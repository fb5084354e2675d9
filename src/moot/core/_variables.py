"""`${NAME}` and `${NAME:-default}` in settings, so that keys stay out of files. `$${` is a literal `${`."""

import os
import re
from collections.abc import Callable

from moot.core._errors import InputError

_VARIABLE = r"\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^{}]*))?\}|\$\{|^\$[A-Z_][A-Z0-9_]*$"


def fill(text: str, value_of: Callable[[str, str | None], str]) -> str:
    """Replace the variables in a text.

    `value_of` gets each variable's name and value, and returns the text to put there. The value is None if the variable
    is unset or empty, and has no default.
    """

    def one(found: re.Match[str]) -> str:
        if found[0] == "$${":
            return "${"
        if not found[1]:
            raise InputError("write a variable as ${NAME} or ${NAME:-default}, and a literal ${ as $${")
        return value_of(found[1], os.environ.get(found[1]) or found[2])

    return re.sub(_VARIABLE, one, text)


def required(name: str, value: str | None) -> str:
    if value is None:
        raise InputError(f"the environment variable {name} is not set")
    return value
