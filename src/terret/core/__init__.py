"""The types and ports that every layer shares. No I/O."""
