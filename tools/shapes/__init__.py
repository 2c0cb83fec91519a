"""A small trained text-to-image model, and a judge of its pictures: docs/small-models.md."""
