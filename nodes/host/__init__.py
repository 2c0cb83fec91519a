"""Every use of ComfyUI beyond its node API (`comfy_api.latest`) is in this package."""
