"""Holds what a reader can do to a reading or a comparison, and what each edit changes. Nothing here touches a file."""
