"""Secrets that evalkit was given, and the user's patterns."""

import html
import json
import re
import time
import timeit
from base64 import b64decode, b64encode, urlsafe_b64encode
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.redaction import (
    disclose,
    keep_secret,
    redact,
    redact_definition,
    redact_matches,
    redacted,
    redacting,
    withheld,
    withheld_tools,
)
from evalkit.redaction.patterns import SecretPattern
from evalkit.support.terminal import say

TOKEN = "Zq7xK2mW9vB4nT8cR1yH6jL3pD5sF0gA"
ODD = "a<\"b' é/?>>+\\~~"  # every encoding changes it
EMAIL = r"[\w.]+@[\w.]+"


@pytest.mark.parametrize(
    "encode",
    [
        str,
        lambda text: json.dumps(text)[1:-1],
        lambda text: repr(text)[1:-1],
        lambda text: text.replace('"', '""'),
        html.escape,
        quote,
        lambda text: quote(text, safe=""),
        quote_plus,
        lambda text: text.encode().hex(),
        lambda text: text.encode().hex().upper(),
        lambda text: b64encode(text.encode()).decode().rstrip("="),
        lambda text: urlsafe_b64encode(text.encode()).decode().rstrip("="),
    ],
)
def test_a_secret_is_found_as_programs_write_it(encode):
    keep_secret(ODD, "SETTING")
    for pad in ("", "1", "12", "123"):
        assert redact(f"{pad} {encode(ODD)} end") == f"{pad} [secret] end"


@pytest.mark.parametrize("secret", [f'{TOKEN}"\\x', f"{TOKEN}'\\x", f"{TOKEN}'\"x"])
def test_a_secret_is_found_when_escaped_twice(secret):
    keep_secret(secret, "SETTING")
    for written in (json.dumps(repr(secret)), repr(json.dumps(secret)), repr(f'say "{secret}"')):
        assert TOKEN not in redact(written)


@pytest.mark.parametrize("user", ["me:", "you:", "them:"])
def test_a_secret_is_found_inside_longer_base64(user):
    keep_secret(TOKEN, "API_TOKEN")
    before, after = redact(b64encode(f"{user}{TOKEN}:x".encode()).decode()).split("[secret]")
    assert len(before + after) <= 13


def test_a_secret_is_found_in_json_inside_json():
    keep_secret(ODD, "SETTING")
    stored = redact(json.dumps({"body": json.dumps({"inner": json.dumps([ODD])})}))
    assert json.loads(json.loads(json.loads(stored)["body"])["inner"]) == ["[secret]"]


def test_any_twelve_characters_of_a_credential_are_found():
    keep_secret(TOKEN, "API_TOKEN")
    for start in range(len(TOKEN) - 11):
        for pad in ("", ".", "..", "..."):
            assert redact(f"{pad}{TOKEN[start : start + 12]}…") == f"{pad}[secret]…"


def test_parts_of_an_address_or_a_path_stay():
    keep_secret("https://staging.example.com/api/v2", "API_URL")
    keep_secret("/home/someone/project/key.json", "GOOGLE_APPLICATION_CREDENTIALS")
    text = "See https://staging.example.com/docs and /home/someone/project/data.csv"
    assert redact(text) == text


def test_the_parts_of_a_value_are_secrets_too():
    keep_secret("postgres://me:s3cret-pw9@db/x", "DATABASE_URL")
    keep_secret("Bearer ab12cd34e", "X-Session")
    keep_secret("first line\nsecond line", "NOTE")
    assert redact("s3cret-pw9, ab12cd34e, second line") == "[secret], [secret], [secret]"


def test_a_short_value_counts_only_as_a_word_and_under_a_secrets_name():
    keep_secret("true", "DEBUG")
    keep_secret("4711", "PIN_PASSWORD")
    assert redacted(["true 4711 147110", 4711, {"4711": b"4711"}]) == [
        "true [secret] 147110",
        "[secret]",
        {"[secret]": b"[secret]"},
    ]


def test_base64_in_a_block_of_content_is_redacted_inside():
    redact_matches([EMAIL])
    block = {"uri": "file:///a", "blob": b64encode(b"to ann@example.com").decode()}
    assert b64decode(redacted(block)["blob"]) == b"to [secret]"


def test_a_pattern_does_not_damage_a_picture():
    redact_matches([EMAIL])
    keep_secret(TOKEN, "API_TOKEN")
    assert redacted(b"\x89PNG\0a@b\0" + TOKEN.encode()) == b"\x89PNG\0a@b\0[secret]"


@pytest.mark.parametrize(
    "key",
    [
        "sk-ant-api03-" + TOKEN,
        "sk-" + TOKEN,
        "ghp_" + TOKEN + "abcd",
        "AKIA" + TOKEN[:16].upper(),
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0." + TOKEN,
        f"-----BEGIN PRIVATE KEY-----\n{TOKEN}\n-----END PRIVATE KEY-----",
    ],
)
def test_a_common_key_is_redacted_untold(key):
    assert redact(f"use {key} here") == "use [secret] here"


def test_ordinary_ids_stay():
    text = (
        "pk_customer_orders_2024 sk-learn-pipeline-v2-final task-0123456789abcdef0123456789abcdef AKIAIOSFODNN7EXAMPLE "
        "550e8400-e29b-41d4-a716-446655440000 PROJ-17 hf_hub_download_with_retries_2 "
        "desk-admin-12345678901234567890 disk_test_0123456789abcdef It starts with -----BEGIN PRIVATE KEY-----."
    )
    assert redact(text) == text


def test_a_model_is_sent_what_it_may_need_but_no_credential():
    keep_secret(TOKEN, "API_TOKEN")
    keep_secret("project-4711-eu", "PROJECT_ID")
    keep_secret("postgres", "PGPASSWORD")
    assert withheld([f"{TOKEN} project-4711-eu postgresql"]) == ["[secret] project-4711-eu postgresql"]
    disclose(f"Log in with {TOKEN}.")
    assert (withheld(TOKEN), redact(TOKEN)) == (TOKEN, "[secret]")


@pytest.mark.parametrize(
    ("value", "name"), [(f"Bearer {TOKEN}", "X-Session"), (f"id={TOKEN}", "Cookie"), (f"ghp_{TOKEN}", "SETTING")]
)
def test_a_credential_is_known_without_a_telling_name(value, name):
    keep_secret(value, name)
    assert withheld(TOKEN) == "[secret]"


def test_a_tool_that_was_clean_is_searched_again_for_a_later_credential():
    tools = [{"name": "login", "description": f"Uses {TOKEN}."}]
    keep_secret("another-0123456789-credential", "API_TOKEN")
    assert withheld_tools(tools) == tools
    keep_secret(TOKEN, "API_TOKEN")
    assert withheld_tools(tools) == [{"name": "login", "description": "Uses [secret]."}]


def test_a_random_value_is_found_in_pieces_under_any_name():
    keep_secret(TOKEN, "SETTING")
    assert redact(TOKEN[:15]) == "[secret]"


def test_what_is_printed_is_redacted(capsys):
    keep_secret(TOKEN, "SETTING")
    say(TOKEN)
    assert capsys.readouterr().out == "[secret]\n"


def test_a_definition_loses_a_credential_whose_pieces_look_like_words():
    keep_secret("qzvkwhjxmbnprtlgdfsc", "API_TOKEN")
    assert redact_definition('["qzvkwhjxmbnprt"]') == '["[secret]"]'


def test_a_definition_keeps_a_word_that_a_variable_holds():
    keep_secret("helpdesk", "PROJECT")
    keep_secret("project-4711-eu", "PROJECT_ID")
    redact_matches([r"\b\d{3}\b"])
    written = '{"helpdesk_search": "in project-4711-eu, room 101", "max_chars": 500}'
    assert redact_definition(written) == '{"helpdesk_search": "in [secret], room [secret]", "max_chars": 500}'


@pytest.mark.parametrize(
    ("pattern", "text", "stored"),
    [
        (r"\S+@\S+", '{"to":"ann@example.com","n":1}', '{"to":"[secret]","n":1}'),
        (r"\b\w+@\w+", '["one\\nann@example"]', '["one\\n[secret]"]'),
        ("José", '["Jos\\u00e9"]', '["[secret]"]'),
        (r"^\d{6}$", '{"id": "123456"}', '{"id": "[secret]"}'),
        (r"\d{16}", '{"card": 4111111111111111, "n": 2}', '{"card": "[secret]", "n": 2}'),
        (r"\b[a-z]{6}\b", "[secret] hidden", "[secret] [secret]"),
    ],
)
def test_a_pattern_is_found_in_json_which_stays_json(pattern, text, stored):
    redact_matches([pattern])
    assert redact(text) == stored


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text('ab@ "\\\n,é', max_size=12)), st.sampled_from([r"\S+@\S+", "a.b", '",', r"\\"]))
def test_redacted_json_can_be_read(texts, pattern):
    redact_matches([pattern])
    assert len(json.loads(redact(json.dumps(texts)))) == len(texts)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.text("ab1.@ -", max_size=20), st.sampled_from([EMAIL, r"\b[\w.]+@(a|b)", r"(?i)\d+-|a@", r"\S+?@\w", r"[^]@]+@"])
)
def test_skipping_a_word_finds_what_a_plain_search_finds(text, pattern):
    assert list(SecretPattern(pattern).spans(text)) == [found.span() for found in re.finditer(pattern, text)]


def test_a_pattern_for_addresses_takes_linear_time_on_a_long_word():
    redact_matches([EMAIL])
    assert seconds_for("a" * 16_000) < 24 * seconds_for("a" * 2000) + 0.01


def seconds_for(text):
    return min(timeit.repeat(lambda: redact(text), timer=time.process_time, number=1, repeat=3))


def test_a_studys_patterns_end_with_it_and_not_before():
    with redacting(["first"]):
        redact_matches(["second"])
        assert redact("first second") == "[secret] [secret]"
    redact_matches([])
    assert redact("first second") == "first second"


def test_time_does_not_grow_with_the_number_of_secrets():
    text = "an ordinary line of a result, 12345\n" * 10_000
    keep_secret(TOKEN, "API_TOKEN")
    with_one = seconds_for(text)
    for number in range(500):
        keep_secret(f"token-of-trial-{number:05}", "API_TOKEN")
    assert seconds_for(text) < 20 * with_one
