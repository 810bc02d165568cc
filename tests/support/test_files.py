import os

import pytest

from evalkit.errors import EvalkitError
from evalkit.support import files
from evalkit.support.files import read_text
from evalkit.support.yaml_files import read_yaml


@pytest.fixture
def file(tmp_path):
    def file(content):
        (tmp_path / "é f").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "é f"

    return file


def test_text_loses_only_its_mark_line_ends_and_one_newline(file):
    assert read_text(file("\ufeff ${x} é\r\n\r\n???\r\n\r\n")) == " ${x} é\n\n???\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_refused(file, encoding):
    with pytest.raises(EvalkitError, match="Save the file as UTF-8"):
        read_text(file("café".encode(encoding)))


def test_what_is_no_file_or_too_large_is_refused(file, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    os.truncate(file(""), files.MAX_TEXT_BYTES + 1)
    for name, message in {"pipe": "not a regular", ".": "not a regular", "x": "no such", "é f": "16 MB"}.items():
        with pytest.raises(EvalkitError, match=message):
            read_text(tmp_path / name)


def test_yaml_has_the_types_of_json(file):
    text = "[no, on, 007, 2024-01-05, 12:30, 1_000, =, '5', 5, -1.5e3, True, null]"
    assert read_yaml(file(text)) == [
        "no",
        "on",
        "007",
        "2024-01-05",
        "12:30",
        "1_000",
        "=",
        "5",
        5,
        -1500.0,
        True,
        None,
    ]


def test_comments_stay_comments(file):
    assert read_yaml(file("a: two words # note\nb: 1 #note\nd: x, y #,z\nc: 'order #17'")) == dict(
        a="two words", b=1, d="x, y", c="order #17"
    )


def test_merged_keys_may_be_overridden(file):
    assert read_yaml(file("[&a {x: 1, y: 1}, &b {<<: *a, x: 2}, {<<: *b, y: 3}]"))[2] == {"x": 2, "y": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 100_000, "50 levels|nesting depth"),
        ("- " * 100_000, "50 levels"),
        ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(60)), "50 levels"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases expanded"),
        ("&a [*a]", "no finished anchor"),
        ("a: !!python/name:os.getcwd", "constructor"),
        ("a: {{name}}", "Quote a value"),
        ("é: 1\na: the total of order #17?", "line 2: #17 would be dropped"),
        ("a: \x07", "not valid YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_yaml_past_the_limits_is_refused(file, text, message):
    with pytest.raises(EvalkitError, match=message):
        read_yaml(file(text))
