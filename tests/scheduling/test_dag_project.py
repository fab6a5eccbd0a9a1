import pytest
from pydantic import ValidationError

from longtail.config import load_config
from longtail.errors import InputError
from longtail.scheduling.project import Project
from longtail.shipped import SHIPPED


def test_stores_are_those_that_the_jobs_will_see(tmp_path):
    (tmp_path / "mine.toml").write_text("stores.shop.writers = 2")
    conf = [str(SHIPPED / "conf" / "cluster.toml"), str(tmp_path / "mine.toml")]
    stores = Project(ratings="s3://shop/ratings", lake=tmp_path, conf=conf).stores()
    assert stores == load_config(conf).stores
    assert (stores["shop"].connection, stores["shop"].writers) == ("shop_database", 2)


def test_a_misplaced_url_is_not_repeated_in_the_import_error(tmp_path):
    (conf := tmp_path / "mine.toml").write_text('stores.a = {kind="redis", connection="redis://:sesame@h"}')
    with pytest.raises(ValidationError, match="not the URL itself") as error:
        Project(ratings=tmp_path, lake=tmp_path, conf=conf).stores()
    assert "sesame" not in str(error.value)


def test_a_relative_path_is_refused(tmp_path):
    with pytest.raises(InputError, match="lake: a task has no fixed working directory"):
        Project(ratings=tmp_path, lake="lake")
