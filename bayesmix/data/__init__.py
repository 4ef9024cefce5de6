"""Tables: checks, compositions, files and the bundled data sets."""
