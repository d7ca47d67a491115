"""The pure choices of a run: fold, decide and project. No clock, file or socket."""
