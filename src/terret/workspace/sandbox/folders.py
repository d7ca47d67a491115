"""The folders that a sandbox keeps outside the workspace."""

import os
import stat
from contextlib import suppress
from pathlib import Path

_LONGEST_TEMP = 40  # leaves room for a socket's name within the 104 bytes of its address


class Folders:
    def __init__(self, scratch: Path, logs: Path, caches: Path) -> None:
        self.scratch, self.logs, self.caches = (os.path.realpath(path) for path in (scratch, logs, caches))
        self.temp = f"{self.scratch}/tmp"
        self.var_temp = f"{self.scratch}/var"
        self.settings = f"{self.scratch}/settings"  # what commands may read but not change
        self.shortcut: str | None = None
        self._lent: list[str] = []

    def make(self) -> None:
        for folder in (self.scratch, self.temp, self.var_temp, self.settings, self.logs, self.caches):
            os.makedirs(folder, 0o700, exist_ok=True)

    def short_temp(self) -> str:
        """The temp folder by a short name, for back ends that cannot mount it at /tmp."""
        if len(os.fsencode(self.temp)) > _LONGEST_TEMP and self.shortcut is None:
            with suppress(OSError):
                os.symlink(self.temp, name := f"/tmp/terret-{os.urandom(5).hex()}")
                self.shortcut = name
        return self.shortcut or self.temp

    def lend(self, folder: str) -> None:
        """Make a granted folder that does not exist yet. It is taken back unless it gets used."""
        if not os.path.lexists(folder):
            self.lend(os.path.dirname(folder))
            with suppress(OSError):
                os.mkdir(folder)
                self._lent.append(folder)

    def take_back(self) -> None:
        while self._lent:
            with suppress(OSError):
                os.rmdir(self._lent.pop())

    def remove(self) -> None:
        import shutil

        if self.shortcut:
            with suppress(OSError):
                os.unlink(self.shortcut)
            self.shortcut = None
        shutil.rmtree(self.scratch, ignore_errors=True)
        # What is left is in folders that a command made read-only, as Go does.
        for parent, names, _ in os.walk(self.scratch):
            for path in (os.path.join(parent, name) for name in names):
                with suppress(OSError):
                    if stat.S_ISDIR(os.lstat(path).st_mode):
                        os.chmod(path, 0o700)
        shutil.rmtree(self.scratch, ignore_errors=True)
