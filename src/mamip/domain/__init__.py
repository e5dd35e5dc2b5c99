"""This package defines the nouns: a study, its lesions, a reading of it, and a reader's edits."""
