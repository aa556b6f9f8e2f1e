"""The encoding of sets whose rows have times."""
