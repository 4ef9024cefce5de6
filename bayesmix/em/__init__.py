"""The search for optima by EM and its relatives: the step, the climbs, the runs and their starts."""
