"""A user's CSV that gives each pair its conditions, such as season, sensor or city."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from scd.data.pairs import Pair
from scd.data.splits.lists import HEADERS, NameIndex, read_text
from scd.errors import UserError, join_truncated
from scd.terminal import say

NOT_GIVEN = "(not given)"
MAX_VALUES = 200

Conditions = dict[str, dict[Pair, str]]
Row = tuple[int, list[str]]


def read_conditions(path: Path | None, pairs: Sequence[Pair]) -> Conditions:
    """Each column's value for each pair that has one. `pairs` is the whole dataset."""
    if path is None:
        return {}
    index = NameIndex(pairs)
    (_, header), *rows = _table(path)
    names = next((column for column, title in enumerate(header) if title.casefold() in HEADERS), 0)
    titles = [title for title in header if title]
    if index.find(header[names]) or len(set(titles)) < len(titles):
        raise UserError(f"{path}: it needs a header with a different title for each column, such as name,season.")
    conditions: Conditions = {title: {} for column, title in enumerate(header) if title and column != names}
    spellings: dict[tuple[str, str], str] = {}
    strangers = []
    for line, row in rows:
        if any(row[len(header) :]):
            raise UserError(f"{path}, line {line}: it has more cells than the header. Quote values that hold commas.")
        row += [""] * (len(header) - len(row))
        try:
            found = index.find(row[names])
        except UserError as error:
            raise UserError(f"{path}, line {line}: {row[names]!r} {error}.") from error
        strangers += [] if found else [row[names]]
        for title, cell in zip(header, row, strict=False):
            value = spellings.setdefault((title, cell.casefold()), cell)
            for pair in found if cell and title in conditions else ():
                if conditions[title].setdefault(pair, value) != value:
                    raise UserError(
                        f"{path}, line {line}: {pair.name} already has the {title} {conditions[title][pair]}."
                    )
    if not any(conditions.values()):
        raise UserError(f"{path}: no row names a pair of the dataset. Its first column, or `name`, must hold them.")
    if strangers:
        say(f"{path}: {len(strangers)} rows name no pair of the dataset: {join_truncated(strangers)}", "yellow")
    for title in [title for title, values in conditions.items() if len(set(values.values())) > MAX_VALUES]:
        say(f"{path}: the column {title} has more than {MAX_VALUES} different values, and is not used.", "yellow")
        del conditions[title]
    return conditions


def _table(path: Path) -> list[Row]:
    """The rows from the header on, with their line numbers. Titles above the header fill only one cell."""
    text = read_text(path)
    readings = []
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if any(map(str.strip, row))]
        except csv.Error as error:
            raise UserError(f"{path}: not a CSV file ({error}).") from error
        wide = [position for position, (_, row) in enumerate(rows) if sum(map(bool, row)) > 1]
        if wide:
            titled = (at for at in wide if any(cell.casefold() in HEADERS for cell in rows[at][1]))
            readings.append((len(wide), rows[next(titled, wide[0]) :]))
    if not readings:
        raise UserError(f"{path}: it needs a column of pair names and at least one of conditions, such as name,season.")
    return max(readings, key=lambda reading: reading[0])[1]
