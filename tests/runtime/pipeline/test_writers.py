import csv
import io
import json

from hypothesis import example, given
from hypothesis import strategies as st

from zsl_runtime.pipeline.rows import Candidate, Row
from zsl_runtime.pipeline.writers import csv_writer, jsonl_writer

TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1)


def written(writer, text):
    stream = io.StringIO(newline="")
    writer(stream)(Row(source=text, status="ok", label=text, score=0.5, top=(Candidate(text, 0.5),)))
    return stream.getvalue().encode().decode()


@given(TEXT)
@example("\udcff\x9b\u2028")
def test_a_row_is_one_json_line(text):
    (line,) = written(jsonl_writer, text).splitlines()
    assert json.loads(line)["source"] == text


@given(TEXT)
@example("=1+1")
@example("@sum")
@example('a,"b"\n')
def test_csv_cells_are_never_formulas(text):
    (row,) = csv.DictReader(io.StringIO(written(csv_writer, text), newline=""))
    assert row["source"] == row["label"] == (f"'{text}" if text[0] in "=+-@\t\r" else text)
    assert json.loads(row["top"]) == [{"label": text, "score": 0.5}]
    assert (row["score"], row["error"]) == ("0.5", "")
