"""The mathematics of FBSDiff and FGD, on tensors. Nothing here imports ComfyUI."""
