"""These helpers write small input files and read them back."""

import io
import math
import re
import shlex
import zipfile
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter
import xlwt

from longtail.arrays import compacted
from longtail.compute.cluster import Cluster
from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.readers.cleaning import clean
from longtail.readers.dataframes import query_files
from longtail.readers.infer.scale import Evidence, decide_feedback
from longtail.readers.settings import InputSettings
from longtail.readers.survey import survey
from longtail.readers.tally import tally
from longtail.times import NO_TIME

HEADER = "user,item,rating,timestamp"
ROWS = [
    ("1", "10", 4.5, 1_700_000_000),
    ("1", "20", 3.0, 1_700_000_060),
    ("2", "10", 1.0, 1_700_086_400),
    ("3", "30", 5.0, 1_700_172_800),
]
CLEAN = [(user, item, value, seconds * 1000) for user, item, value, seconds in ROWS]


def text(rows=ROWS, header=HEADER, separator=","):
    lines = [header.split(","), *rows] if header else rows
    return "".join(separator.join(map(str, line)) + "\n" for line in lines)


def many(values, count=200):
    """Return rows of distinct pairs that go through `values` again and again."""
    return [(f"u{n // 10}", f"i{n % 10}", values[n % len(values)]) for n in range(count)]


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def workbook(sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


def old_workbook(rows):
    content, book = io.BytesIO(), xlwt.Workbook()
    sheet, dated = book.add_sheet("Data"), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    for number, row in enumerate(rows):
        for column, cell in enumerate(row):
            sheet.write(number, column, cell, *[dated] * isinstance(cell, datetime))
    book.save(content)
    return content.getvalue()


def open_document(rows):
    def cell(value):
        if isinstance(value, datetime):
            return f'<table:table-cell office:value-type="date" office:date-value="{value.isoformat()}"/>'
        kind, key = ("string", "string-value") if isinstance(value, str) else ("float", "value")
        return f'<table:table-cell office:value-type="{kind}" office:{key}="{value}"/>'

    space = "urn:oasis:names:tc:opendocument:xmlns"
    lines = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    content = (
        f'<office:document-content xmlns:office="{space}:office:1.0" xmlns:table="{space}:table:1.0">'
        f'<office:body><office:spreadsheet><table:table table:name="Data">{lines}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    manifest = f'<manifest:manifest xmlns:manifest="{space}:manifest:1.0"/>'
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "META-INF/manifest.xml": manifest, "content.xml": content})


def advice_of(refusal):
    """Return the settings that a user gets by pasting the first choice for each doubt of a refusal."""
    settings = {}
    for doubt in str(refusal).split(". Also, "):
        first = doubt.partition("; set ")[2].split(", or ")[0]
        for name, value in re.findall(r"input\.(\w+)=('[^']*'|\S+)", first):
            settings[name] = shlex.split(value)[0]
    return settings


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pa.Table):
        pq.write_table(content, path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


class Reader:
    """This reads sources as a run does, and keeps the events, the rejects and the feedback."""

    def __init__(self, scratch: Path):
        self.scratch, self.cluster = Location.parse(scratch), Cluster()

    def ingest(self, *sources, until=None, **settings):
        """Return the user, item, value and time of each event. The value is None if it is no rating."""
        settings = InputSettings(**settings)
        self.events, self.rejects, evidence = [], [], []
        for source in survey(list(map(str, sources)), settings, until):
            files = query_files(self.cluster, source, settings, self.scratch) if source.query else [source]
            for file in (file for file in files if file.layout):
                parts = [part for span in file.layout.table.spans() for part in clean(file.layout, span)]
                self.events += [event for part in parts for event in part.ratings.to_pylist()]
                self.rejects += [reject for part in parts for reject in part.rejects.to_pylist()]
                tallies = [tally(compacted(part.ratings)) for part in parts]
                evidence.append(Evidence(file.name, file.layout.rule.meaning, tallies))
        if not self.events:
            raise InputError("has no usable ratings")
        self.decided = decide_feedback(evidence, settings)
        self.feedback = self.decided.kind, self.decided.low, self.decided.high
        return [
            (
                event["user_id"],
                event["item_id"],
                None
                if math.isnan(event["value"]) or event["value"] in self.decided.unrated
                else event["value"],
                None if event["timestamp"] == NO_TIME else event["timestamp"],
            )
            for event in self.events
        ]

    def column(self, name):
        return [event[name] for event in self.events]
