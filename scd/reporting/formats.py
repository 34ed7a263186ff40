"""A table as CSV, Markdown or LaTeX, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from scd.outputs.writing import write_text

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the \\ that ends a row, these two would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "\n": " ",
}


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """With the mark that tells a spreadsheet that it is UTF-8."""
    text = io.StringIO()
    csv.writer(text).writerows([_not_a_formula(cell) for cell in row] for row in (header, *rows))
    write_text(path, text.getvalue(), "utf-8-sig")


def markdown_text(text: str) -> str:
    """A user's text, so that Markdown shows it as it is."""
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text.replace("\n", " "))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """With the first column to the left, and the others to the right."""
    head, *body = ([markdown_text(cell) for cell in row] for row in (header, *rows))
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---", *["---:"] * (len(head) - 1)], *body))


def latex_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """For the booktabs package."""
    escape = str.maketrans(_LATEX)
    head, *body = (" & ".join(cell.translate(escape) for cell in row) + r" \\" for row in (header, *rows))
    opening = rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
    return "\n".join([opening, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def _not_a_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
