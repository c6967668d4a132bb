"""One run, from start to finish. This package needs neither Ray nor Optuna."""
