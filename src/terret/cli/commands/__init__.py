"""One function a command, named as the command is."""
