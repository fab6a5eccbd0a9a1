import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize("name", ["apache-airflow-providers-apache-spark", "duckdb", "numba", "pyiceberg"])
def test_a_package_whose_private_parts_we_use_is_held_to_tested_minor_versions(name):
    lines = [
        *PROJECT["dependencies"],
        *(line for extra in PROJECT["optional-dependencies"].values() for line in extra),
    ]
    (needed,) = (requirement for requirement in map(Requirement, lines) if requirement.name == name)
    assert any(bound.operator == "<" and "." in bound.version for bound in needed.specifier)
