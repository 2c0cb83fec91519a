"""What Frequency Translate and the wired nodes share: reading a source, and the guides.

A guide holds settings and what was read. It prepares an edit for each run, and runs no network.
"""
