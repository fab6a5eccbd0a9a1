"""A text file is read as chunks of whole records, which lets it be split and streamed."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.readers import limits
from longtail.readers.formats.quoting import regular_csv
from longtail.readers.formats.table import Span, spans_between

CHUNK_BYTES = 8 << 20
SAMPLE_BYTES = 32 << 10


@dataclass(frozen=True)
class TextChunk:
    text: bytes
    end: int
    """The next chunk starts at this offset."""
    last: bool


@dataclass(frozen=True)
class TextFile:
    location: Location
    compression: str | None
    encoding: str
    section: str | None
    """Messages name this group of settings. It is None if the file has no settings."""

    @property
    def description(self) -> str:
        return f"{self.encoding} text" + (f", {self.compression}" if self.compression else "")

    def wrong_encoding(self) -> InputError:
        advice = f"set {self.section}.encoding, for example to latin-1, cp1252 or utf-16"
        return InputError(
            f"{self.location}: is not {self.encoding} text; {advice if self.section else 'save it as UTF-8'}"
        )

    @property
    def _utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    def spans(self, separator: str | None = None) -> Sequence[Span | None]:
        if self.compression or not self._utf8:
            return [None]
        return spans_between(chunk.end for chunk in self.chunks(separator))

    def chunks(
        self, separator: str | None = None, span: Span | None = None, size: int | None = None
    ) -> Iterator[TextChunk]:
        """Yield valid UTF-8. Given a separator, each chunk is what `regular_csv` makes of it."""
        with self._blaming():
            yield from self._chunks(separator, span, size or CHUNK_BYTES)

    def _chunks(self, separator: str | None, span: Span | None, size: int) -> Iterator[TextChunk]:
        position, stop = span or (0, 1 << 62)
        with self._open(position) as stream:
            pending, ahead = b"", stream.read(min(size, stop - position))
            while ahead:
                at_start = position == len(pending)
                position += len(ahead)
                raw, ahead = pending + ahead, stream.read(min(size, stop - position))
                self._check_lines(raw)
                cut = (raw.rfind(b"\n") + 1 or raw.rfind(b"\r", 0, -1) + 1) if ahead else len(raw)
                text = raw[:cut].removeprefix(codecs.BOM_UTF8) if at_start else raw[:cut]
                if not text.isascii():
                    text.decode()
                if separator:
                    text, open_lines = regular_csv(text, separator, more=bool(ahead))
                    if open_lines:
                        cut -= sum(map(len, raw[:cut].splitlines(keepends=True)[-open_lines:]))
                if len(pending := raw[cut:]) > 4 * limits.LINE_BYTES:
                    raise InputError(f"has a quoted row past the limit of {limits.LINE_BYTES:,} bytes")
                if text:
                    yield TextChunk(text, position - len(pending), not ahead)

    def start(self) -> bytes:
        """Return the first bytes, which may be part of a line of any length."""
        with self._blaming(), self._open(0) as stream:
            return bytes(stream.read(SAMPLE_BYTES)).removeprefix(codecs.BOM_UTF8)

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise self.wrong_encoding() from None
        except (OSError, pa.ArrowInvalid) as error:
            raise InputError(f"{self.location}: is truncated, damaged or unreadable: {error}") from None

    @contextmanager
    def _open(self, start: int) -> Iterator[pa.NativeFile]:
        if start:
            with self.location.filesystem.open_input_file(self.location.native_path) as file:
                file.seek(start)
                yield file
        else:
            with self.location.open_stream(self.compression) as stream:
                yield self._as_utf8(stream)

    def _as_utf8(self, stream: pa.NativeFile) -> pa.NativeFile:
        return stream if self._utf8 else pa.transcoding_input_stream(stream, self.encoding, "utf-8")

    def _check_lines(self, raw: bytes) -> None:
        start = 0
        while (end := start + limits.LINE_BYTES + 1) <= len(raw):
            start = raw.rfind(b"\n", start, end) + 1 or raw.rfind(b"\r", start, end) + 1
            if not start:
                raise InputError(f"{self.location}: has a line past the limit of {limits.LINE_BYTES:,} bytes")
