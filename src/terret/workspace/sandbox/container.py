"""The container back end: podman or docker, with the user's image in place of this machine's programs."""

import os
import sys
from typing import TYPE_CHECKING

from terret.core.errors import UsageError
from terret.core.sandbox import SandboxReport
from terret.workspace.sandbox.backend import HERE, INSIDE, Backend, Launch, find_program, supervisor_argv

if TYPE_CHECKING:
    from terret.workspace.sandbox.layout import Layout

_ISOLATION = ("--network=none", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges")


class Container(Backend):
    report = SandboxReport(
        backend="container",
        confines_writes=True,
        guards_paths=True,
        hides_secrets=True,
        blocks_network=True,
        binds_views=True,
    )
    own_network = True
    own_system = True

    def __init__(self, image: str | None) -> None:
        engine = find_program("podman") or find_program("docker")
        if sys.platform != "linux":
            raise UsageError("The container sandbox needs an engine on this same Linux machine. Choose auto.")
        if engine is None:
            raise UsageError("The container sandbox needs podman or docker. Install one, or choose auto.")
        if not image or image.startswith("-"):
            raise UsageError("The container sandbox needs an image. Name one that has bash and python3.")
        self._engine, self._image = engine, image

    def launch(self, layout: "Layout") -> Launch:
        from terret.workspace.sandbox.mounts import Kind, image_mounts

        _copy_identity(layout)
        argv = [self._engine, "run", "--rm", "--pull=never", "--init=false", *_ISOLATION]
        argv += ["--security-opt=label=disable", "--log-driver=none", *self._user()]
        for kind, path, source in [*image_mounts(layout), (Kind.READ, f"{INSIDE}/inside", f"{HERE}/inside")]:
            if kind is Kind.EMPTY:
                fields = ["type=tmpfs", f"target={path}", "ro", *(["notmpcopyup"] * self._is_podman())]
            else:
                fields = [
                    "type=bind",
                    f"source={source}",
                    f"target={path}",
                    *(["ro"] * (kind is Kind.READ)),
                ]
            # The value is a line of CSV.
            argv += ["--mount", ",".join('"' + field.replace('"', '""') + '"' for field in fields)]
        python, *arguments = supervisor_argv(INSIDE, "python3")
        argv += [f"--entrypoint={python}", "--workdir=/", self._image, *arguments]
        return Launch(argv=argv, setup={"inherit": True})

    def _is_podman(self) -> bool:
        return os.path.basename(self._engine) == "podman"

    def _user(self) -> list[str]:
        """Files must come out as the user's own. A rootless engine shows that user as root."""
        if self._is_podman():
            return ["--user=0:0", "--http-proxy=false", "--read-only-tmpfs=false"]
        import subprocess

        options = subprocess.run([self._engine, "info", "--format={{.SecurityOptions}}"], capture_output=True)
        return ["--user=0:0" if b"rootless" in options.stdout else f"--user={os.getuid()}:{os.getgid()}"]


def _copy_identity(layout: "Layout") -> None:
    """The user's home is not in the container, but commits should still be theirs."""
    import subprocess

    if git := find_program("git"):
        for key in ("user.name", "user.email"):
            asked = subprocess.run([git, "config", key], cwd="/", env=layout.environ, capture_output=True)
            if value := asked.stdout.strip():
                copy = f"{layout.folders.settings}/gitconfig"
                subprocess.run(
                    [git, "config", "--file", copy, "--", key, value], cwd="/", capture_output=True
                )
