from datetime import date

import pytest

from longtail.errors import InputError
from longtail.lake.runs import Lake

REQUEST = {"started": "2024-01-01T02:00:00Z", "config": {}, "items": None, "fingerprints": {}, "identity": ""}


def test_runs_of_one_day_are_ordered_by_number(tmp_path):
    lake, names = Lake.at(str(tmp_path)), []
    for number in range(11):
        run = lake.new_run(date(2024, 1, 1))
        (run.folder / "request.json").write_json(REQUEST | {"number": number})
        names.append(run.name)
    assert [run.name for run in lake.runs()] == names and names[-1] == "2024-01-01.11"


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "current.json").write_text('{"format": 4, "run": "2024-01-01"}')
    with pytest.raises(InputError, match="needs a newer longtail"):
        Lake.at(str(tmp_path)).current()


def test_a_request_that_lacks_its_fields_is_no_run(tmp_path):
    lake = Lake.at(str(tmp_path))
    (lake.new_run(date(2024, 1, 1)).folder / "request.json").write_json({"number": 0})
    assert lake.runs() == []


@pytest.mark.parametrize("content", ["null", "7", '"2024-01-01"', "[1]"])
def test_a_pointer_that_is_no_json_object_gives_way_to_its_copy(tmp_path, content):
    lake = Lake.at(str(tmp_path))
    lake.commit(run := lake.run("2024-01-01"))
    (tmp_path / "current.json").write_text(content)
    assert lake.pointed_at() == run


def test_a_folder_that_only_looks_like_a_date_is_no_run(tmp_path):
    (tmp_path / "runs/2024-13-45").mkdir(parents=True)
    assert Lake.at(str(tmp_path)).new_run(date(2024, 1, 1)).name == "2024-01-01"
