"""The posterior: PyMC models, sampling, diagnostics and the result."""
