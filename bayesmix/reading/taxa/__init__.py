"""Tables of taxa: pipelines' formats, ranks, and taxa in rows."""
