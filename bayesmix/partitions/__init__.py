"""Relabelling, agreement and point partitions: arrays in, arrays out."""
