import csv
import re

import numpy as np
import pytest

import scd
from scd.metrics.breakdown import level_scores
from tests.helpers import failure, pair, read_json, save, write_pair

SEASONS = "name,season,city\n00000,summer,서울\n00001,winter,서울\n00002,summer,\n"


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """Arguments for four pairs with 1 to 4 objects. All are found, except in 00001, where none is."""
    folder = tmp_path_factory.mktemp("scored")
    for number in range(4):
        ids = np.zeros((32, 32), np.uint8)
        ids[:4, : 4 * number + 2 : 4] = 2
        truth = [ids, ids // 2 * 5]
        write_pair(folder / "data", f"{number:05d}.png", [*pair(number)[:2], *truth])
        for date, label in enumerate(truth, 1):
            save(folder / f"maps/im{date}/{number:05d}.png", label * (number != 1))
    return f"predictions={folder / 'maps'}", f"data.root={folder / 'data'}", "data.levels=2", "prediction_order=A"


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_scores_by_pair_and_by_level(scored, tmp_path):
    metrics = scd.evaluate(*scored, f"out={tmp_path}")
    found = [
        (row["name"], row["F_scd"], row["objects"], row["predicted_objects"], row["level"])
        for row in rows(tmp_path / "pairs.csv")
    ]
    assert found[:3] == [
        ("00000", "1.0", "1", "1", "0"),
        ("00001", "0.0", "2", "0", "0"),
        ("00002", "1.0", "3", "3", "1"),
    ]
    assert {name: row["F_scd"] for name, row in metrics["by_level"].items()} == {"0 to 2": 0.5, "3 or more": 1}
    assert metrics["levels"] == {"limits": [2], "accuracy": 1, "macro_F1": 1, "confusion": [[2, 0], [0, 2]]}
    low, high = metrics["intervals"]["F_scd"]
    assert low < metrics["F_scd"] < high
    assert re.search(r"The worst pairs.*?<b>(\w+)</b>", (tmp_path / "report.html").read_text(), re.DOTALL)[1] == "00001"


def test_level_scores():
    assert level_scores([0, 0, 1, 1], [0, 1, 1, 1], 3)["macro_F1"] == pytest.approx((2 / 3 + 4 / 5) / 2)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (SEASONS, "utf-8"),
        (SEASONS.replace(",", ";").replace("\n", "\r\n").replace("0000", ""), "utf-8-sig"),
        (SEASONS.replace(",", "\t").replace("2\tsummer", "2.png\t Summer "), "utf-16"),
        (f"Field notes,,\n,,\n{SEASONS},,\n99999,winter,\n", "utf-8"),
        ('season,File,city\n"summer",00000,서울\nwinter,00001,서울\nsummer,00002\n', "utf-8"),
    ],
)
def test_scores_by_condition(scored, tmp_path, text, encoding):
    (tmp_path / "conditions.csv").write_bytes(text.encode(encoding))
    groups = scd.evaluate(*scored, f"conditions={tmp_path / 'conditions.csv'}")["by_condition"]
    assert {
        title: {value: (row["pairs"], row["F_scd"]) for value, row in one.items()} for title, one in groups.items()
    } == {
        "season": {"summer": (2, 1), "winter": (1, 0), "(not given)": (1, 1)},
        "city": {"서울": (2, 0.5), "(not given)": (2, 1)},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("00000,summer\n00001,winter", "needs a header"),
        ("name\n00000", "at least one of conditions"),
        ("name,season\nx,summer", "no row names a pair"),
        ("name,season\n00000,summer\n00000,winter", "line 3: 00000 already has the season summer"),
        ("name,city\n00000,Paris, Texas", "line 2: it has more cells"),
    ],
)
def test_faulty_conditions(scored, tmp_path, text, message):
    (tmp_path / "conditions.csv").write_text(text)
    assert message in failure("evaluate", *scored, f"conditions={tmp_path / 'conditions.csv'}")


def test_users_text_stays_text(scored, tmp_path):
    (tmp_path / "conditions.csv").write_text("name,<i>x</i>\n00000,=1+1\n00001,<script>a</script>\n")
    scd.evaluate(*scored, f"conditions={tmp_path / 'conditions.csv'}", f"out={tmp_path}")
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page and "<i>x" not in page and "&lt;script&gt;a" in page
    assert rows(tmp_path / "pairs.csv")[0]["<i>x</i>"] == "'=1+1"


def test_a_run_and_its_evaluation_report_alike(trained, tmp_path):
    data, run = trained
    again, expected = (
        scd.evaluate(f"checkpoint={run / 'best.pt'}", f"data.root={data}", f"out={tmp_path}"),
        read_json(run / "metrics.json"),
    )
    assert again | {"left_out_of_train": []} == expected
    assert (tmp_path / "pairs.csv").read_bytes() == (run / "pairs.csv").read_bytes()
    for page in ((folder / "report.html").read_text() for folder in (run, tmp_path)):
        assert all(title in page for title in ("Curves", "Confusion matrix", "From and to", "The best pairs"))
        assert {source[:11] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/"}
