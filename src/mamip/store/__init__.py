"""Keeps result folders, with their names, locks, staleness, history and migrations. Nothing else writes there."""
