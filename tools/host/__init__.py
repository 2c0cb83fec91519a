"""Setting up and driving a real ComfyUI: in this process, as a server, and in a browser."""
