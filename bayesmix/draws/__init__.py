"""From any draws to a relabelled and diagnosed ArviZ tree. Nothing here needs PyMC."""
