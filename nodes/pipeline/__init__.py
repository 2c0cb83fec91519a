"""Frequency Translate: a plan, then frame, read, guide, sample, finish. See translation.py."""
