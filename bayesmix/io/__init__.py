"""Saved fits, with their older formats, and safe writing."""
