"""The example workflows: what they contain, how they are laid out, and how to run them."""
