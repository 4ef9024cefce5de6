"""A workbench for mixture models: the posterior beside EM, classification EM and dynamic clustering."""

import lazy_loader

# The names are listed in __init__.pyi. Each is imported on first use, because PyMC and ArviZ cost seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
