"""What a model with an output per element adds to the encoding."""
