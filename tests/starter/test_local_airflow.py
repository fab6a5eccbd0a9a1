import socket

import pytest

from longtail.errors import InputError
from longtail.starter.local_airflow import check_machine, environment


def test_another_installations_settings_are_not_inherited(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", f"sqlite:///{tmp_path}/other.db")
    monkeypatch.setenv("AIRFLOW__API__HOST", "0.0.0.0")
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", "{}")
    variables = environment(tmp_path, 8080)
    assert "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN" not in variables
    assert (variables["AIRFLOW__API__HOST"], variables["AIRFLOW_CONN_SHOP"]) == ("127.0.0.1", "{}")


def test_a_taken_port_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="--port"):
        check_machine(taken.getsockname()[1])
