import pytest

from longtail.errors import InputError
from longtail.lake.location import Location


def test_a_file_uri_is_the_same_place_as_its_path(tmp_path):
    place = tmp_path / "my lake #1 100%"
    assert Location.parse(place.as_uri()) == Location.parse(place)


@pytest.mark.parametrize(
    "uri", ["s3://key:hunter2@bucket/lake", "s3://key:a/hunter2@bucket/lake", "abfs://c@a/lake?sig=hunter2"]
)
def test_credentials_in_a_uri_are_refused_unquoted(uri):
    with pytest.raises(InputError, match="environment") as error:
        Location.parse(uri)
    assert "hunter2" not in str(error.value)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    file = Location.parse(tmp_path / "file")
    file.write_bytes(b"old")
    with pytest.raises(ZeroDivisionError), file.create() as stream:
        stream.write(b"new")
        assert file.parent.children() == [file]
        raise ZeroDivisionError
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
