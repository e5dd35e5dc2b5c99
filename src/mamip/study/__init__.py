"""The paper's comparison of methods: many of them, trained and scored on one split."""
