"""The suite. It runs against the real ComfyUI; conftest.py starts it in this process."""
