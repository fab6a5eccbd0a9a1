import pytest

from longtail.config import load_config, sections
from longtail.errors import InputError


def test_later_files_and_assignments_win(tmp_path):
    (tmp_path / "a.toml").write_text("seed = 1\n[serve]\nn = 5\nreasons = 1\nmodel = 'als'", "utf-8-sig")
    (tmp_path / "b.toml").write_text("seed = 2\n[serve]\nn = 6")
    config = load_config([str(tmp_path / "a.toml"), str(tmp_path / "b.toml")], ["seed=3", "serve.model="])
    assert (config.seed, config.serve.n, config.serve.reasons, config.serve.model) == (3, 6, 1, None)


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        ("serve.nn=3", "did you mean serve.n?"),
        ("srve.n=3", "did you mean serve.n?"),
        ("ials.rank=3", "did you mean models.ials.rank?"),
        ("models.ials.rnak=3", "did you mean models.ials.rank?"),
        ("stores.db.kind=redis stores.db.prefx=a", "did you mean stores.db.prefix?"),
        ("stores.db.path=a", "stores.db.kind: expected one of postgres, redis, files"),
        ("serve.model=ial", "did you mean ials?"),
        ("train.models=als,eas", "did you mean ease?"),
        ("serve.n=1001", "serve.n: Input should be less than or equal to 1000"),
        ("models.ials.rank=513", "models.ials.rank: Input should be less than or equal to 512"),
        ("serve.long_tail=nan", "serve.long_tail"),
        ("rules.max_per_category=2", "category_column and max_per_category together"),
        ("serve.n", "KEY=VALUE"),
    ],
)
def test_mistakes_are_named(assignments, message):
    with pytest.raises(InputError) as error:
        load_config(assignments=assignments.split())
    assert message in str(error.value)


def test_what_is_stored_loads_again_without_spark():
    assignments = "input.events=view:1,buy:4 input.scale=0,10 input.user_column=007 train.models=als,ease"
    config = load_config(assignments=[*assignments.split(), "spark.conf.spark.a.b=secret"])
    assert (config.spark.conf, config.input.user_column) == ({"spark.a.b": "secret"}, "007")
    assert load_config(base=config.storable()) == load_config(assignments=assignments.split())


def test_sections_name_every_table():
    assert {"", "serve", "models.ials", "stores.NAME"} <= dict(sections()).keys()
