"""Where the contract's tiny runs cannot show what a method does. Its own tests show that.

What a method declares (`min_sources`, `predicts_from_batch`, `cannot_freeze`) needs no entry.
"""

SLOW = {"cirl": "Its classifier reads only the features that a young masker picks."}
"""Why it is only above chance after 100 steps."""

INERT = {
    "mldg": ["mldg_test_sources"],
    "multiview": ["alpha", "eta", "sampling"],  # Only the kinds that read a style have these.
    "swad": [
        "swad_optimum_patience",
        "swad_overfit_patience",
        "swad_tolerance",
        "swad_validations",
    ],
}
"""By method, the parameters that five steps on two sources do not reach."""

READS_FROM_DEVICE = {}
"""Why its step has to wait for the GPU."""
