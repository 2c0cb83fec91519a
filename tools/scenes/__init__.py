"""A small text-to-image model that knows photographs, an editor made from it, and exact answers."""
