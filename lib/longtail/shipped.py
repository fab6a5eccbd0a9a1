"""Where jobs/, dags/ and conf/ are: a wheel carries them inside the package, a checkout at its root."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
SHIPPED = _PACKAGE / "project" if (_PACKAGE / "project").is_dir() else _PACKAGE.parents[1]
