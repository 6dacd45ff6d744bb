"""The decorator that makes a function a tool."""

import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, overload

Recovery = Literal["park", "repeat"]


class Mark(NamedTuple):
    name: str
    recovery: Recovery
    timeout_s: float


@overload
def tool[Function: Callable[..., Any]](function: Function, /) -> Function: ...
@overload
def tool[Function: Callable[..., Any]](
    *, name: str | None = None, recovery: Recovery = "park", timeout_s: float = 600
) -> Callable[[Function], Function]: ...
def tool[Function: Callable[..., Any]](
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    recovery: Recovery = "park",
    timeout_s: float = 600,
) -> Function | Callable[[Function], Function]:
    """Offer a typed function, plain or async, to the model. It stays an ordinary function.

    Its signature and docstring are what the model sees. `recovery` says what happens when its
    process is lost in mid-call: "park" asks a person, and "repeat" calls it again.
    """
    if recovery not in ("park", "repeat"):
        raise ValueError(f'recovery must be "park" or "repeat", not {recovery!r}')
    if not timeout_s > 0:
        raise ValueError(f"timeout_s must be above 0, not {timeout_s!r}")

    def mark(function: Function) -> Function:
        if not callable(function):
            raise TypeError(f"give options by name, as in @tool(name={function!r})")
        chosen = name or function.__name__
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", chosen):
            raise ValueError(f"a tool's name is 1 to 64 letters, digits, _ or -, not {chosen!r}")
        vars(function)["outlast_tool"] = Mark(chosen, recovery, timeout_s)
        return function

    return mark if function is None else mark(function)


def mark_of(value: object) -> Mark | None:
    mark = getattr(value, "outlast_tool", None) if callable(value) else None
    return mark if isinstance(mark, Mark) else None
