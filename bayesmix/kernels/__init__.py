"""Compiled inner loops. Import each from its own module."""
