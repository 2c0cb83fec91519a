"""The inputs that nodes share: their widgets, and the checks on what arrives."""
