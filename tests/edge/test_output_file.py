import codecs
import csv
from pathlib import Path

import pytest

from zsl_edge.cli.output_file import growing_file, output_file
from zsl_runtime.core.errors import ZslError
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.writers import COLUMNS

CSV = Path("rows.csv")


def write(opened, *sources):
    with opened as write_row:
        for source in sources:
            write_row(Row(source=source, status="unknown"))


def sources(encoding):
    with CSV.open(encoding=encoding, newline="") as file:
        return [row["source"] for row in csv.DictReader(file)]


@pytest.mark.parametrize("is_live", [False, True])
def test_a_csv_has_a_bom_only_if_excel_needs_one(is_live):
    plain = [f"{number}.jpg" for number in range(5000)]
    write(growing_file(CSV, plain) if is_live else output_file(CSV), *plain)
    assert sources("utf-8") == plain
    CSV.unlink()
    accented = [*plain, "café.jpg", "last.jpg"]
    write(growing_file(CSV, accented) if is_live else output_file(CSV), *accented)
    assert CSV.read_bytes().startswith(codecs.BOM_UTF8) and sources("utf-8-sig") == accented
    assert list(Path().iterdir()) == [CSV]


@pytest.mark.parametrize(("first", "encoding"), [("door", "utf-8"), ("Küche", "utf-8-sig")])
def test_a_live_csv_keeps_the_start_that_it_has(first, encoding):
    write(growing_file(CSV, [first]), first)
    write(growing_file(CSV, ["café"]), "café")
    assert sources(encoding) == [first, "café"]


def test_json_lines_have_no_bom():
    write(output_file(Path("rows.jsonl")), "café")
    write(growing_file(Path("live.jsonl"), ["café"]), "café")
    assert {path.read_bytes()[:1] for path in Path().iterdir()} == {b"{"}


@pytest.mark.parametrize("last", ["error", '"error"', "error,notes"])
def test_a_live_csv_keeps_its_columns(last):
    empty = "," * (6 + last.count(","))
    start = (
        f"source,time,end,captured,status,label,score,fit,novelty,top,{last}\r\ndoor,,,,unknown{empty}\r\n"
    )
    CSV.write_bytes(start.encode())
    with pytest.raises(ZslError, match='no column "region"'):
        write(growing_file(CSV, needed=["region"]), "yard")
    write(growing_file(CSV), "yard")
    assert CSV.read_bytes().decode() == start + f"yard,,,,unknown{empty}\r\n"


def test_a_live_csv_has_reasons_unless_it_is_older_than_they_are():
    row = Row(source="door", status="unknown", reason="blank")
    older = Path("older.csv")
    older.write_text(",".join(COLUMNS[: COLUMNS.index("reason")]) + "\n")
    for path in (CSV, older):
        with growing_file(path) as write_row:
            write_row(row)
    (new,), (old,) = (list(csv.DictReader(path.read_text().splitlines())) for path in (CSV, older))
    assert new == old | {"reason": "blank", "sequence": ""}


def test_a_date_from_a_file_is_not_taken_for_a_cameras():
    with output_file(CSV) as write_row:
        write_row(Row(source="a.mp4", time=0, status="ok", taken="2026-01-02T03:04:05+00:00"))
    write(output_file(CSV), "b.jpg")
    assert sources("utf-8") == ["b.jpg"]
