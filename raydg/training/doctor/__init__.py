"""The checks of `raydg doctor`."""
