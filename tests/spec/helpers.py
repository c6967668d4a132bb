from raydg.spec.load import load_spec

MINIMAL = "data:\n  root: /data/PACS\nmethods: [fagt]\n"


def load_text(folder, text, *overrides, encoding="utf-8"):
    path = folder / "spec.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
    return load_spec(path, overrides)
