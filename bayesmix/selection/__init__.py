"""Choosing the family and the number of components."""
