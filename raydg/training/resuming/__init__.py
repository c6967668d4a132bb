"""Saving a run in mid-training, and carrying on from there."""
