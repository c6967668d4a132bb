"""Views of an image: their kinds, the draws behind them, and the AdaIN model."""
