"""Questions that take many fits to answer."""
