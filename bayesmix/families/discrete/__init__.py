"""Independent columns of levels or of event counts."""
