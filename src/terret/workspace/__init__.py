"""Files, processes, the sandbox and checkpoints."""
