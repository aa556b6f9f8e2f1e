"""The encoding for models with an output per element."""
