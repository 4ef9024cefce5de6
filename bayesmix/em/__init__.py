"""Point estimates: starts, allocation rules, the one loop and its result."""
