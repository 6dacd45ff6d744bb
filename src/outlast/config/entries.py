"""Paths and domains in settings. One that is misspelled would match nothing, and say nothing."""

import re

from outlast.sandbox.domains import split_pattern

_SEVERAL = 'Give each by itself: ["a", "b"] in the file, or `a b` after `outlast config set NAME`.'
# Names such as `routes/$id.tsx` and `app/[slug]` are real, so those are let through.
_PATH_FAULTS = {
    r"^\$|\$[{(]|\$[A-Z_][A-Z0-9_]*(?![\w.])|%[A-Za-z_]\w+%": (
        "variables are not expanded. Write the path out, or begin it with ~/ for your home folder."
    ),
    r"^~[^/\\]": "only ~/ is expanded. Write the path out.",
    r"[*?]|\{[^{},]*,[^{}]*\}": (
        "wildcards are not supported. Name each file, or a folder that holds them."
    ),
    r",\s*[~./]|^(?![~/\\]|\.[/\\]|[A-Za-z]:).*,": (
        f"a comma does not separate paths. {_SEVERAL} If it is part of a name, begin with ./"
    ),
    r"^\s|\s$|[\x00-\x1f]": "it has a control character, or a space at one end. Remove that.",
}


def path_fault(path: str) -> str | None:
    return next((text for sign, text in _PATH_FAULTS.items() if re.search(sign, path)), None)


def domain_fault(pattern: str) -> str | None:
    try:
        split_pattern(pattern)
    except ValueError:
        if re.search(r"\S[,\s]+\S", pattern):
            return f"that is several domains. {_SEVERAL}"
        cause = "a domain has no scheme or path" if "/" in pattern else "that is not a domain"
        return f"{cause}. Write example.org, *.example.org or *, with an optional :port."
    return None
