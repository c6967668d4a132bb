"""`raydg fit`: a spec that suits the data, the machine and the time, and then its search."""
