"""How far a fit can be trusted: under another sample, start or prior, and against simulated tables."""
