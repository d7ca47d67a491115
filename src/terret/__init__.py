"""Terret: the harness, never the model, decides what may be done and when it is done."""

__version__ = "0.1.0"
__all__ = ["__version__"]
