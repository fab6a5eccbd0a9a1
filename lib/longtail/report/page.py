from longtail.lake.runs import Lake, Record, Run


def write_report(lake: Lake, run: Run, manifest: Record) -> None:
    (run.folder / "report.html").write_bytes(b"")
