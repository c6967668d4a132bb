"""Docstrings as the cells of a table."""

import ast
import inspect
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(_cell(text) for text in row) for row in (header, *rows)]
    lines.insert(1, " | ".join("---" for _ in header))
    return "".join(f"| {line} |\n" for line in lines)


def _cell(text: str) -> str:
    return " ".join(text.split()).removesuffix(".").replace("|", "\\|")


def attribute_docs(owner: Any) -> dict[str, str]:
    """The strings that follow assignments in a module or class. Python keeps none of them."""
    docs = {}
    for node in ast.walk(ast.parse(inspect.getsource(owner))):
        body = node.body if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) else []
        for statement, following in pairwise(body):
            match statement, following:
                case (
                    ast.AnnAssign(target=name) | ast.Assign(targets=[name]),
                    ast.Expr(value=ast.Constant(value=str(text))),
                ):
                    docs[ast.unparse(name)] = text
    return docs
