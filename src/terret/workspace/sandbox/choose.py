"""Picks the strongest back end that works here, without delaying the start."""

import sys
from collections.abc import Callable

from terret.core.errors import UsageError
from terret.workspace.sandbox.backend import Backend


def choose_backend(preference: str = "auto", *, image: str | None = None) -> Backend | None:
    """None if `auto` finds no sandbox. UsageError if a named one cannot work."""
    if preference == "none":
        return Backend()
    if preference == "container":
        from terret.workspace.sandbox.container import Container

        return Container(image)
    if preference in _NATIVE:
        platform, make = _NATIVE[preference]
        if sys.platform != platform:
            system = "Linux" if platform == "linux" else "macOS"
            raise UsageError(f"The sandbox {preference} needs {system}. Choose auto instead.")
        return make()
    if preference != "auto":
        raise UsageError(
            f"There is no sandbox called {preference!r}. "
            "Choose auto, bubblewrap, landlock, seatbelt, container or none."
        )
    for name in _NATIVE:
        try:
            return choose_backend(name)
        except UsageError:
            continue
    return None


def _bubblewrap() -> Backend:
    from terret.workspace.sandbox.bubblewrap import Bubblewrap

    return Bubblewrap()


def _landlock() -> Backend:
    from terret.workspace.sandbox.landlock import best_landlock

    return best_landlock()


def _seatbelt() -> Backend:
    from terret.workspace.sandbox.seatbelt import Seatbelt

    return Seatbelt()


_NATIVE: dict[str, tuple[str, Callable[[], Backend]]] = {
    "bubblewrap": ("linux", _bubblewrap),
    "landlock": ("linux", _landlock),
    "seatbelt": ("darwin", _seatbelt),
}
