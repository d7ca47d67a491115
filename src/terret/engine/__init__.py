"""Performs what the kernel decides, under the write-ahead rule."""
