from pathlib import Path

import pytest

from longtail.errors import LongtailError
from longtail.lake.runs import Lake
from longtail.outputs.output import BUILT_IN, RECOMMENDATIONS
from longtail.stores.publication import check_complete


def test_a_missing_row_or_file_is_named(shop):
    shop.night(1)
    run = Lake.at("lake").live()
    check_complete(run)
    (file,) = RECOMMENDATIONS.files(run)
    file.write_table(file.read_table()[:-1])
    with pytest.raises(LongtailError, match=r"recommendations holds \d+ rows and the manifest records"):
        check_complete(run)
    for path in [*(f"{output.path}/part-00000.parquet" for output in BUILT_IN), "titles.parquet"]:
        Path(run.folder.path, path).unlink()
        with pytest.raises(LongtailError, match=f"is damaged.*{path.partition('/')[0]}"):
            check_complete(run)
