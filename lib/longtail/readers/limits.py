"""Input past these limits is refused."""

LINE_BYTES = 1 << 20
ID_CHARACTERS = 256
COLUMNS = 10_000
BAD_ROWS = 200_000
"""Reading stops early once this many rows are bad and they outnumber the good ones."""
USER_ROWS = 5_000_000
BATCH_BYTES = 1 << 30
"""One column of a batch of Parquet rows may unpack to this size."""
WHOLE_FILE_BYTES = 128 << 20
"""A workbook or a JSON array is read whole."""
