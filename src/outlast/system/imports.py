"""Lazy imports, with which a host starts sooner and in less memory."""

import sys

# Others may import a module only for its effect. Outlast's own modules load as written, so that an
# upgrade under a running host cannot mix two versions of its core.
_DEFERRING = sys.stdlib_module_names | {"aiohttp", "attr", "msgspec", "outlast", "yarl"}


def defer_libraries() -> None:
    sys.set_lazy_imports_filter(_may_wait)
    sys.set_lazy_imports("all")


def _may_wait(importer: str | None, imported: str, names: tuple[str, ...] | None) -> bool:
    return (importer or "").partition(".")[0] in _DEFERRING and not imported.startswith("outlast")
