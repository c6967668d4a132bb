"""Paired tests between arms, and how scores depend on hyperparameters."""
