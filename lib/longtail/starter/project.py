"""A folder to work in: commented settings, the job scripts and the DAGs."""

from pathlib import Path

from longtail.shipped import SHIPPED


def write_project(folder: Path) -> dict[Path, bool]:
    """Each file, and whether it was written. One that exists is left as it is."""
    written = {}
    for pattern in ("conf/*.toml", "jobs/*.py", "dags/*.py"):
        for source in sorted(SHIPPED.glob(pattern)):
            path = folder / source.relative_to(SHIPPED)
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with path.open("xb") as file:
                    file.write(source.read_bytes())
                written[path] = True
            except FileExistsError:
                written[path] = False
    return written
