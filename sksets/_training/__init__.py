"""Training and running a model. The only part of the package that imports skorch."""
