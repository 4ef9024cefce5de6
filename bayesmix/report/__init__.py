"""One HTML page, and the files beside it, from results."""
