"""Files in a search folder that raydg did not name, such as a sync client's conflicted copies."""

import re

from raydg.results.folder import Folder
from raydg.results.segments import KEYS, SEGMENT_NAME

MODEL_NAME = re.compile(
    r"(models|features)/(?P<method>[\w%~-]+)(\+[a-z]+)?/(?P<target>[\w%~-]+)/(members/)?"
    r"trial-(?P<trial>\d+)(-seed-\d+|-of-\d+-runs)?\.safetensors",
    re.ASCII,
)
_OWN_NAMES = {
    **{table: f"{table}/{SEGMENT_NAME}" for table in KEYS},
    "decoders": r"decoders/[0-9a-f]{16}\.safetensors",
    "methods": r"methods/[0-9a-f]{16}\.py",
    "models": MODEL_NAME.pattern,
    "features": MODEL_NAME.pattern,
    "logs": r"logs/ray\.log",
}
# Users keep their own specs and reports at the top, so only what looks like a copy counts there.
_COPY_AT_TOP = re.compile(
    rf"(?!search\.json$).*search.*\.json.*|({'|'.join(_OWN_NAMES)})( [^.]+|\.sync-conflict.*)"
)


def stray_files(folder: Folder) -> list[str]:
    """No reader opens them."""
    names = folder.names()
    strays = [name for name in names if _COPY_AT_TOP.fullmatch(name)]
    for name in names:
        if own := _OWN_NAMES.get(name):
            strays += [path for path in folder.files(name) if not re.fullmatch(own, path)]
    return strays
