"""Auditing a dataset into an output folder."""

from pathlib import Path
from typing import Any

from scd.config import DataJob
from scd.data.dataset import DatasetFiles
from scd.data.examples import Example, choose_examples
from scd.data.splits.drawing import Splits
from scd.data.splits.lists import write_lists
from scd.data.survey.audit import audit
from scd.data.synthetic import SYNTHETIC_FOLDER, with_synthetic_pairs
from scd.errors import DataFaults, UserError
from scd.outputs.run_folder import LISTS
from scd.outputs.writing import output_folder, write_json
from scd.reporting.audit import print_audit, write_audit_page
from scd.terminal import say

_AUDIT_FILE, _PAGE_FILE = "audit.json", "audit.html"
_OUTPUTS = (_AUDIT_FILE, _PAGE_FILE, LISTS, SYNTHETIC_FOLDER)
_EXAMPLES_PER_SPLIT = 6


def inspect(config: DataJob) -> dict[str, Any]:
    """Returns what `audit.json` holds. Faults are raised once the sound pairs' audit is written."""
    with output_folder(config.out, Path("audits"), config.plain(), _OUTPUTS, keep_if=[_AUDIT_FILE]) as folder:
        dataset = DatasetFiles(with_synthetic_pairs(config.data, folder))
        splits, warnings = _splits_and_warnings(dataset)
        content = audit(dataset, splits, warnings)
        gallery = {
            split: [
                Example.of(pair.name, dataset.reader(pair))
                for pair in choose_examples(pairs, dataset.facts, _EXAMPLES_PER_SPLIT)
            ]
            for split, pairs in splits.items()
        }
        write_lists(splits, dataset.pairs, folder / LISTS)
        write_audit_page(folder / _PAGE_FILE, content, gallery, dataset.legend)
        write_json(folder / _AUDIT_FILE, content)
    print_audit(content)
    say(f"Page:  {folder / _PAGE_FILE}\nData:  {folder / _AUDIT_FILE}\nLists: {folder / LISTS}")
    if dataset.faults:
        raise DataFaults(dataset.faults)
    return content


def _splits_and_warnings(dataset: DatasetFiles) -> tuple[Splits, list[str]]:
    """A dataset that cannot be split is still worth a look."""
    dataset.survey(dataset.declared_pairs)
    try:
        splits = dataset.splits()
        return splits, dataset.warnings(splits)
    except UserError as error:
        return {split: dataset.usable(pairs) for split, pairs in dataset.declared.items()}, [str(error)]
