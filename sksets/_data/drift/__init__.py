"""Comparing what a model reads with what it read in fit."""
