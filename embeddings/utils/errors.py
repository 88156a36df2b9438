"""The errors that a user can correct. Each message gives the cause and the remedy."""

import difflib
from collections.abc import Iterable
from numbers import Integral


class InputError(ValueError):
    """A file, a label, an argument or a setting is invalid."""


class DivergenceError(InputError):
    """A weight, a loss or a score is too large or NaN."""


def build_choice_error(kind: str, value: object, choices: Iterable[str]) -> InputError:
    """Build the error for an invalid choice, with the closest valid one as a suggestion.

    Args:
        kind: What was chosen, such as "model".
        value: The user's value.
        choices: The valid values.
    """
    choices = list(choices)
    close_matches = difflib.get_close_matches(str(value).lower(), choices, n=1)
    suggestion = f" Did you mean {close_matches[0]}?" if close_matches else ""
    return InputError(f"Unknown {kind} {value!r}.{suggestion} Choose from {', '.join(choices)}.")


def validate_integer(name: str, value: object, minimum: int, maximum: int | None = None) -> int:
    """Check an integer argument.

    Args:
        name: The parameter's name, for the message.
        value: The user's value.
        minimum: The inclusive lower bound.
        maximum: The inclusive upper bound, if there is one.

    Returns:
        `value` as a Python `int`.

    Raises:
        InputError: If `value` is not an integer within the bounds.
    """
    if isinstance(value, Integral) and minimum <= int(value) and (maximum is None or int(value) <= maximum):
        return int(value)
    bounds = f"of at least {minimum:,}" if maximum is None else f"from {minimum:,} to {maximum:,}"
    raise InputError(f"{name} is {value!r}. Give an integer {bounds}.")
