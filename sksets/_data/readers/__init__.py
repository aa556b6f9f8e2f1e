"""From each accepted form of input to a store."""
