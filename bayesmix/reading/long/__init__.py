"""Long tables, which have a line for each sample and analyte."""
