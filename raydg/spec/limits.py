"""The sizes beyond which input is refused. Each limit lies well above real use."""

MAX_SPEC_BYTES = 256 * 1024
"""Bytes of a spec, or characters of an override."""
MAX_SPEC_DEPTH = 16
"""Levels of nesting."""
MAX_SPEC_VALUES = 50_000
"""Values in a spec, with aliases expanded."""
MAX_GRID = 100_000
"""Points of a grid."""
MAX_TRIALS = 100_000
"""`search.trials`."""
MAX_SEEDS = 1_000
"""`search.seeds`, `search.confirm_seeds`."""
MAX_K = 64
"""`k`."""
MAX_QUEUE = 1_000_000
"""`queue_size`."""
MAX_BATCH = 65_536
"""`train.batch_size`, `style.batch_size`."""
MAX_WIDTH = 4_096
"""`train.width`, `train.neck`."""
MAX_REUSE = 64
"""`style.reuse`."""
MAX_RETRIES = 100
"""`resources.retries`."""
MAX_IMAGE_SIZE = 2_048
"""`data.image_size`, `style.size`."""
MAX_IMAGE_PIXELS = 150_000_000
"""Pixels of an image file."""
MAX_LIST_BYTES = 512 * 1024 * 1024
"""Bytes of a manifest or a split list."""
MAX_FOLDER_DEPTH = 12
"""Folders below `data.root`."""
