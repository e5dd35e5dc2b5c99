"""This package exports an output folder as a clinical study: tables without identities, agreement, and a page."""
