import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from longtail.stores.joining import join


@given(st.lists(st.tuples(st.text(), st.text()), min_size=1), st.text(), st.text())
def test_join_equals_python_on_sliced_columns(rows, before, between):
    left, right = (pa.array(column, pa.string())[1:] for column in zip(*rows, strict=True))
    joined = join(before, left, between, "-", right, left)
    joined.validate(full=True)
    assert joined.to_pylist() == [f"{before}{a}{between}-{b}{a}" for a, b in rows[1:]]
