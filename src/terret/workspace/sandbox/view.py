"""Makes a copy of the files fit to stand in for the workspace."""

import os
from contextlib import suppress


def stage(root: str, folder: str, carried: tuple[str, ...], *, mount: bool) -> list[str]:
    """Give each carried path a mount point or a link in the copy. Returns those shown from the workspace."""
    shown = []
    for relative in carried:
        real, place = (os.path.normpath(os.path.join(base, relative)) for base in (root, folder))
        parent = os.path.dirname(place)
        # The copy holds the agent's files, and a link among them could lead anywhere.
        if not (real.startswith(root + "/") and os.path.lexists(real)) or os.path.realpath(parent) != parent:
            continue
        with suppress(FileExistsError, NotADirectoryError):
            os.makedirs(parent, exist_ok=True)
            if os.path.islink(real):
                os.symlink(os.readlink(real) if mount else real, place)
            elif not mount:
                os.symlink(real, place)
            elif os.path.isdir(real):
                os.mkdir(place)
            else:
                open(place, "x").close()
        if os.path.lexists(place) and os.path.realpath(real) == real and os.path.islink(place) != mount:
            shown.append(real)
    return shown


def editable_paths(root: str, folder: str, carried: tuple[str, ...], environment: str | None) -> list[str]:
    """Where, in the copy, to find the packages that are installed from the workspace in editable mode."""
    import glob
    import re

    found = []
    quoted = re.compile(rf"""['"]({re.escape(root)}/[^'"]*)['"]""")
    for base in [os.path.join(root, path) for path in carried] + ([environment] if environment else []):
        packages = os.path.join(glob.escape(base), "lib", "*", "site-packages")
        for name in sorted(glob.glob(f"{packages}/*.pth") + glob.glob(f"{packages}/__editable__*.py")):
            if not os.path.isfile(name):
                continue
            with suppress(OSError), open(name, errors="replace") as file:
                text = file.read(65536)
                found += [line for line in text.splitlines() if (line + "/").startswith(root + "/")]
                found += map(os.path.dirname, quoted.findall(text))  # a finder names each package itself
    return [folder + path[len(root) :] for path in dict.fromkeys(found)]
