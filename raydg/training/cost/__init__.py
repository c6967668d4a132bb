"""Estimates of the time and memory that a search will take."""
