"""Defaults that the commands share with the Python calls. This module imports nothing."""

DEFAULT_ACCURACY = 0.95
DEFAULT_MINUTES = 15.0
