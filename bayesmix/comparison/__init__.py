"""Several fits of the same rows, side by side and in context."""
