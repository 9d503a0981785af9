import pytest

from nightschool.files import read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize(
    "text",
    ["", "1", "£5", "™", "…†", "½ × ¼", "„Grüße“", "\x1b[31mred", "# coding: latin-1\n€", "plain\n" * 40_000 + "é"],
    ids=lambda text: ascii(text[:12]),
)
def test_a_short_or_odd_text_reads_back_as_it_was_written(tmp_path, text, encoding):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "file") == text


def test_a_byte_that_windows_1252_does_not_define_does_not_cost_the_file(tmp_path):
    (tmp_path / "file").write_bytes(b"caf\xe9 \x81")
    assert read_text(tmp_path / "file").startswith("café ")
