"""`mamip open` serves the worklist and the reports, on a laptop or to a department's readers."""
