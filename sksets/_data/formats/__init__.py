"""Sets on disk and in pickles."""
