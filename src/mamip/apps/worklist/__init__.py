"""`mamip open`: the worklist and the reports, for the user of this machine alone."""
