"""Users' own files, read as tables."""
