"""Simulation studies of the methods, and the published one that they reproduce."""
