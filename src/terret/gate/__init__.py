"""Judges a claim of done: checks, evidence, tamper detection and receipts."""
