import bz2
import gzip
import json

import pandas as pd
import pyarrow as pa
import pytest

from longtail.errors import InputError
from longtail.readers import limits
from tests.readers.reading import (
    CLEAN,
    HEADER,
    ROWS,
    many,
    old_workbook,
    open_document,
    text,
    workbook,
    zipped,
)

RECORDS = [dict(zip(HEADER.split(","), row, strict=True)) for row in ROWS]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
CELLS = [HEADER.split(","), *((int(u), int(i), r, pd.Timestamp(t, unit="s")) for u, i, r, t in ROWS)]
FORMS = {
    "comma": text(),
    "tab": text(separator="\t"),
    "semicolon": text(separator=";"),
    "decimal commas": text(separator=";").replace(".", ","),
    "decimal commas, no header": text(header=None, separator=";").replace(".", ","),
    "quoted decimal comma": text().replace("4.5", '"4,5"'),
    "pipe": text(separator="|"),
    "double colon": text(separator="::"),
    "spaces": text(header=None, separator=" "),
    "padded": text(separator=", "),
    "u.data": text(header=None, separator="\t"),
    "ratings.dat": text(header=None, separator="::"),
    "gzip": gzip.compress(text().encode()),
    "bzip2": bz2.compress(text().encode()),
    "bzip2, fast": bz2.compress(text().encode(), 1),
    "zstd": pa.compress(text().encode(), "zstd", asbytes=True),
    "BOM": "\ufeff" + text(),
    "BOM, no header": "\ufeff" + text(header=None),
    "CRLF": text().replace("\n", "\r\n"),
    "CR": text().replace("\n", "\r"),
    "no last line break": text().rstrip(),
    "blank rows": "\n" + text().replace("\n", "\n\n,,,\n"),
    "title": "Ratings export, March\n\n" + text(),
    "padded title": "Ratings export,,,\n,,,\n" + text(),
    "title, no header": "Ratings export\n" + text(header=None),
    "separator hint": "sep=;\n" + text(separator=";"),
    "trailing separator": text().replace("\n", ",\n"),
    "all quoted": text([[f'"{cell}"' for cell in row] for row in ROWS]),
    "quoted separators and breaks": text([(*row, '"a, ""b"";\n1,2,3"') for row in ROWS], f"{HEADER},review"),
    "stray quote": text([(*row, '12" vinyl') for row in ROWS], f"{HEADER},note"),
    "pandas index": pd.DataFrame(RECORDS).to_csv(),
    "R row names": text([(n + 1, *row) for n, row in enumerate(ROWS)]),
    "JSON lines": JSON_LINES,
    "JSON lines, BOM and blanks": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "JSON lines, gzip": gzip.compress(JSON_LINES.encode()),
    "JSON lines, types drift": JSON_LINES.replace('"2"', "2").replace("5.0", '"5"'),
    "JSON array": json.dumps(RECORDS),
    "JSON array, indented and packed": gzip.compress(json.dumps(RECORDS, indent=2).encode()),
    "JSON array in an object": json.dumps({"count": 4, "data": RECORDS}, indent=1),
    "zip": zipped({"README.txt": "Ratings, of March", "data/ratings.csv": text(), "__MACOSX/x": "\0"}),
    "zip of daily files": zipped({"1.csv": text(ROWS[:1]).rstrip(), "2.csv": text(ROWS[1:])}),
    "zip of JSON lines": zipped({"ratings.jsonl": JSON_LINES}),
    "workbook": workbook(
        {"Notes": [["Made on Monday"]], "Data": [["Our ratings"], [], HEADER.split(","), *ROWS]}
    ),
    "xlsx": workbook({"Data": CELLS}),
    "xls": old_workbook(CELLS),
    "ods": open_document(CELLS),
    "workbook, a sheet a year": workbook(
        {"a": [HEADER.split(","), *ROWS[:2]], "b": [HEADER.split(","), *ROWS[2:]]}
    ),
    "Parquet": pa.Table.from_pylist(RECORDS),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_rows_of_the_clean_file(read, reader, form):
    assert read(FORMS[form], "export") == CLEAN
    assert reader.rejects == []
    assert reader.feedback == ("explicit", 1, 5)


@pytest.mark.parametrize("separator", [",", "\t", ";", "|", "::"])
def test_a_quoted_id_keeps_its_separator_and_line_break(read, separator):
    rows = read(text([("u1", f'"a{separator}b"', 4), ("u2", '"c\nd"', 2)], "user,item,rating", separator))
    assert [row[1] for row in rows] == [f"a{separator}b", "c\nd"]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_must_be_stated(read, encoding):
    content = "user,item,rating\nZoë,Amélie,4\n".encode(encoding)
    with pytest.raises(InputError, match=r"input\.encoding"):
        read(content)
    assert read(content, encoding=encoding) == [("Zoë", "Amélie", 4, None)]


def test_a_stated_separator_is_used(read):
    assert read(text(separator="~"), separator="~") == CLEAN


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(RECORDS)[:-9], "truncated or damaged JSON"),
        (b"PK\x03\x04 rest of a workbook", "workbook"),
        ("<html><body>Error 503</body></html>", "a web page"),
        (gzip.compress(text(many([1, 5]), "user,item,rating").encode())[:-30], "truncated"),
        (pd.DataFrame(RECORDS).to_parquet()[:-30], "truncated"),
        (text() + "1," + "x" * limits.LINE_BYTES + ",3,4\n", "line past the limit of 1,048,576 bytes"),
        (text() + "1," + "x" * 257 + ",3,4\n", "past the limit of 256 characters"),
        (HEADER + ",x" * limits.COLUMNS + "\n", "columns, past the limit of 10,000"),
    ],
    ids=["array", "workbook", "web page", "cut gzip", "cut Parquet", "line", "id", "columns"],
)
def test_an_unreadable_file_is_refused_by_name_and_cause(read, content, cause):
    with pytest.raises(InputError, match=f"ratings.csv: .*{cause}"):
        read(content)


def test_an_id_at_the_limit_is_kept(read):
    assert read(f"user,item,rating\n1,{'é' * 256},3\n")[0][1] == "é" * 256


@pytest.mark.parametrize("cut", range(2, 18))
def test_a_cut_off_last_row_is_rejected(read, reader, cut):
    rows = read(text(ROWS * 10)[:-cut])
    assert rows == (CLEAN * 10)[:-1]
    assert [reject["row"] for reject in reader.rejects] == [41]


def test_a_cut_off_json_line_is_rejected(read, reader):
    assert read((JSON_LINES * 10)[:-8]) == (CLEAN * 10)[:-1]
    assert [(r["row"], r["reason"]) for r in reader.rejects] == [(40, "not a JSON object")]


def test_an_archive_of_several_tables_needs_its_member(read):
    content = zipped({"ml/ratings.csv": text(), "ml/tags.csv": "user,item,tag\n1,2,funny\n"})
    with pytest.raises(InputError, match=r"'ml/ratings.csv', 'ml/tags.csv'; set input\.member"):
        read(content)
    assert read(content, member="ratings.csv") == CLEAN


def test_a_damaged_member_is_not_skipped(read):
    with pytest.raises(InputError, match=r"input\.encoding.*member '2.csv'"):
        read(zipped({"1.csv": text(), "2.csv": (text() + "Zoë,1,1,1").encode("latin-1")}))


@pytest.mark.parametrize("form", ["JSON array", "workbook"])
def test_a_file_that_is_read_whole_has_a_limit(read, monkeypatch, form):
    monkeypatch.setattr(limits, "WHOLE_FILE_BYTES", 100)
    with pytest.raises(InputError, match="past the limit of"):
        read(FORMS[form])
