"""One file per figure. Each returns a `Plate`, or None where there is nothing to draw."""
