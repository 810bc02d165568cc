"""Secrets that evalkit was never told of, in logs from elsewhere."""

import json
import os
import time
import timeit

import pytest

from evalkit import redaction

X = "Hunter2x"


def scrubbed(value):
    os.environ.pop("PYTEST_CURRENT_TEST", None)  # it quotes the test's data, and variables are searched for secrets
    return redaction.scrubbed(value)


@pytest.mark.parametrize(
    "text",
    [
        f"tool --password {X} --verbose",
        f"tool --api-key {X}",
        f"tool --api-key={X}",
        f"tool --token '{X}'",
        f"curl -u ann:{X} https://example.com",
        f'curl --user "ann:{X}" https://example.com',
        f"mysql -h db -u root -p{X} shop",
        f"sshpass -p {X} ssh host",
        f"docker login -u ann -p {X}",
        f"redis-cli -a {X} ping",
        f"Cookie: theme=dark; session={X}",
        f"curl -H 'Set-Cookie: id={X}; Path=/'",
        f"authorization: bearer {X}",
        f'-H "Authorization: Basic {X}"',
        f"X-Api-Key: {X}",
        f"export DB_PASSWORD={X}",
        f"docker run --env=API_TOKEN={X} app",
        f'password = "{X}"',
        f"my password is {X} thanks",
        f"postgresql://me:{X}@db/x",
        f"git clone https://{X}@example.com/a.git",
        f"https://example.com/a?access_token={X}&page=2",
        json.dumps({"client_secret": X}),
        json.dumps(json.dumps({"password": X})),
        json.dumps(json.dumps(json.dumps({"api_key": X}))),
        'it said {\\"password\\": \\"' + X + '\\"}',
    ],
)
def test_a_password_is_known_by_what_stands_before_it(text):
    assert scrubbed(text).replace("theme=[secret]", "theme=dark") == text.replace(X, "[secret]")


@pytest.mark.parametrize(
    "data",
    [
        {"password": X},
        {"headers": {"Cookie": f"a={X}"}},
        {"headers": [{"name": "X-Api-Key", "value": X}]},
        {"command": ["tool", "--password", X]},
        {"command": ["curl", "-u", f"ann:{X}"]},
        {"properties": {"api_key": {"type": "string", "default": X}}},
        [f"I tried {X} twice", {"password": X}],
    ],
)
def test_a_password_is_known_by_its_place_in_the_data(data):
    assert X not in json.dumps(scrubbed(data))


def test_a_name_in_code_is_not_removed_everywhere():
    assert scrubbed(["--token SOME_NAME", "import SOME_NAME"])[1] == "import SOME_NAME"


def test_the_scanner_knows_rarer_keys():
    assert scrubbed("use lin_api_" + "Zq7xK2mW9vB4nT8cR1yH6jL3pD5sF0gAq1W2e3R4 here") == "use [secret] here"


def test_the_users_own_variables_are_known(monkeypatch):
    monkeypatch.setenv("DESK_API_KEY", "plain-words-only")
    assert scrubbed("try plain-words-only") == "try [secret]"


@pytest.mark.parametrize(
    "data",
    [
        {"key": "PROJ-17", "issue_key": "PROJ-18", "partitionKey": "550e8400-e29b-41d4-a716-446655440000"},
        '[{"key": "PROJ-17"}, {"key": "reports/2024/q1.csv"}]',
        {"next_page_token": "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA", "max_tokens": 4096, "token": "ETH"},
        {"properties": {"password": {"type": "string", "description": "The user's password"}}},
        "commit 0123456789abcdef0123456789abcdef01234567, sorted(rows, key=len), mkdir -p build",
        "def log_in(password: str): token = os.environ['TOKEN']",
        "docker run -u 1000:1000 -p 8080:80 app --password $PASSWORD; the bearer of bad news",
    ],
)
def test_ordinary_ids_and_code_stay(data):
    assert scrubbed(data) == data


@pytest.mark.parametrize(
    "piece",
    [
        '{"key": "PROJ-%d"},',
        "password=%d1a2b3c4 ",
        "token=",
        "token:%d(",
        '\\"',
        "a.",
        "://a:",
        "mysql ",
        "-u a",
        "eyJ",
        "cookie:a=",
    ],
)
def test_time_is_linear(piece):
    def seconds(count):
        text = "".join(piece.replace("%d", str(number)) for number in range(count))
        return timeit.timeit(lambda: scrubbed(text), timer=time.process_time, number=1)

    seconds(10)
    assert seconds(4000) < 24 * seconds(500) + 0.05  # a square would make it 64 times
