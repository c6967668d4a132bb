"""The tables of a search folder."""

import json
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from raydg.spec.run import RunConfig

Row = dict[str, Any]

_KEY_COLUMNS = [
    ("dataset", pa.string(), "The data set's name. The first seven columns are a run's key"),
    ("method", pa.string(), "The method's label"),
    ("target", pa.string(), "The study's target"),
    ("trial", pa.int64(), "The trial's number in its study"),
    ("seed", pa.int64(), "The run's seed"),
    ("phase", pa.string(), "search, confirm or lodo"),
    ("holdout", pa.string(), "The source that a lodo run also leaves out"),
]
_PARAM_COLUMNS = [
    ("alpha", pa.float64(), "α. These five are null where the method has none"),
    ("beta", pa.float64(), "β"),
    ("eta", pa.float64(), "η"),
    ("k", pa.int64(), "K"),
    ("queue_size", pa.int64(), "The length of CCM's queue"),
]
RUN_COLUMNS = [
    *_KEY_COLUMNS,
    ("run", pa.string(), "A hash of its sources, configuration and seed. Equal rows share a run"),
    ("algorithm", pa.string(), "The implementation, of which the method is the label"),
    ("status", pa.string(), "ok, failed, or stopped early, in which case it has no scores"),
    ("error", pa.string(), "Why it failed"),
    *_PARAM_COLUMNS,
    ("params", pa.string(), "All hyperparameters as JSON, your own included"),
    ("val_acc", pa.float64(), "Accuracy on the sources' validation split, as a fraction"),
    ("val_loss", pa.float64(), "Loss on that split"),
    ("val_shifted", pa.float64(), "Accuracy on that split under fixed corruptions"),
    ("val_balanced", pa.float64(), "The mean accuracy over that split's classes"),
    ("val_worst", pa.float64(), "The worst source's accuracy on that split"),
    ("test_acc", pa.float64(), "The targets' mean accuracy. Null with none, and in a lodo run"),
    ("holdout_acc", pa.float64(), "Accuracy on the source that a lodo run left out"),
    ("holdout_balanced", pa.float64(), "The mean accuracy over that source's classes"),
    ("source_acc", pa.string(), "Validation accuracy per source, as JSON"),
    ("target_acc", pa.string(), "Accuracy per target, as JSON"),
    ("copies_left_out", pa.int64(), "Source images left out as copies of a target's or of others"),
    ("unknown_class_images", pa.int64(), "Scored images of a class that no source has: all wrong"),
    (
        "checkpoint_step",
        pa.int64(),
        "The step whose weights gave these scores, or at which it stopped",
    ),
    ("recipe", pa.string(), "The recipe's name"),
    ("backbone", pa.string(), "The backbone. Where a row predates the column, `config` has it"),
    ("frozen", pa.bool_(), "Whether the backbone was frozen"),
    ("reused_views", pa.int64(), "Per image and source. 0 is exact; null without AdaIN or a bank"),
    ("shift_version", pa.int64(), "The version of the corruptions of `val_shifted`"),
    ("data_fingerprint", pa.string(), "A hash of the decoded data"),
    ("weights_fingerprint", pa.string(), "A hash of the pretrained weights"),
    ("decoder_fingerprint", pa.string(), "A hash of the AdaIN model"),
    ("seconds", pa.float64(), "The run's time, with that before any state it resumed from"),
    ("predict_seconds", pa.float64(), "The time to predict one image, without a frozen backbone's"),
    ("model_bytes", pa.int64(), "The size of its weights, a frozen backbone's included"),
    ("node", pa.string(), "The machine that ran it"),
    ("device", pa.string(), "The device that it trained on"),
    ("threads", pa.int64(), "Its number of CPU threads"),
    ("versions", pa.string(), "The versions of the libraries"),
    ("finished_at", pa.timestamp("us", tz="UTC"), "When it ended"),
    ("config", pa.string(), "The run's whole configuration, as JSON"),
]
"""Each column's name, type and meaning."""

_KEY_FIELDS = [(name, kind) for name, kind, _ in _KEY_COLUMNS]
RUN_KEY = [name for name, _ in _KEY_FIELDS]
PARAM_COLUMNS = {name for name, _, _ in _PARAM_COLUMNS}
TRIAL_KEY = ["method", "target", "trial"]
ALWAYS_STORED = {*RUN_KEY, "status", "params", "pruned_after"}
"""A file that lacks one of these is not raydg's. It may predate any other column."""

RUNS = pa.schema([(name, kind) for name, kind, _ in RUN_COLUMNS])
CURVES = pa.schema(
    [
        *_KEY_FIELDS,
        ("step", pa.list_(pa.int64())),
        ("train_loss", pa.list_(pa.float64())),
        ("val_acc", pa.list_(pa.float64())),
        ("val_loss", pa.list_(pa.float64())),
        ("terms", pa.list_(pa.struct([("name", pa.string()), ("means", pa.list_(pa.float64()))]))),
    ]
)
_CELLS = [(name, pa.list_(pa.int32())) for name in ("true", "predicted", "count")]
# The list has an entry for each scored domain, and one without a domain for source validation.
_COUNTS = pa.field("counts", pa.list_(pa.struct([("domain", pa.string()), *_CELLS])))
CONFUSIONS = pa.schema([*_KEY_FIELDS, _COUNTS])
# A combination's `phase` is its way of combining, and its seed and config are its first member's.
COMBINATIONS = pa.schema([*RUNS, ("members", pa.int64()), _COUNTS])
COMBINATION_KEY = [*TRIAL_KEY, "phase", "members"]
TRIALS = pa.schema(
    [
        ("method", pa.string()),
        ("target", pa.string()),
        ("trial", pa.int64()),
        ("params", pa.string()),
        ("pruned_after", pa.int64()),  # The seeds that it had when racing stopped it, or null.
        ("proposed_at", pa.timestamp("us", tz="UTC")),
    ]
)


def run_row(config: RunConfig, measured: Row) -> Row:
    """The row of a run. `measured` holds its scores and costs, or its `error`."""
    row = dict.fromkeys(RUNS.names) | {
        "dataset": config.data.name,
        **config.model_dump(include={*RUN_KEY, "algorithm", "recipe", "threads"}),
        "status": "failed" if measured.get("error") else "ok",
        "params": json.dumps(config.params),
        "backbone": config.train.backbone,
        "frozen": config.train.frozen,
        "reused_views": config.bank.per_source
        if config.bank
        else config.style and config.style.reuse,
        "data_fingerprint": config.fingerprints.data,
        "weights_fingerprint": config.fingerprints.weights,
        "decoder_fingerprint": config.fingerprints.decoder,
        "finished_at": datetime.now(UTC),
        "config": config.model_dump_json(),
    }
    for name, kind, _ in _PARAM_COLUMNS:
        # A user's method may give one of these names to a value of another type.
        value = config.params.get(name)
        if type(value) is (int if kind == pa.int64() else float):
            row[name] = value
    return row | measured
