import json
import subprocess
import sys

import pytest
from pydantic import ValidationError

from evalkit.drivers.model.driver import ModelDriver
from evalkit.drivers.model.endpoint import find_key
from evalkit.drivers.model.messages import Tokens
from evalkit.drivers.model.prices import find_pricer
from evalkit.drivers.model.settings import ClientSettings, ModelSettings
from evalkit.errors import EvalkitError, explain
from evalkit.variants.presentation import Presentation

LOCAL = "http://127.0.0.1:8080/v1"
SECRET = "sk-pasted-0123456789"


def model(**fields):
    return ModelSettings(**{"provider": "compatible", "name": "m", "base_url": LOCAL, **fields})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": None}, "name is missing"),
        ({"base_url": None}, "base_url is missing"),
        ({"base_url": "localhost:8080"}, "must look like http://"),
        ({"base_url": "http://localhost:port"}, "Port"),
        ({"base_url": f"https://me:{SECRET}@example.invalid"}, "no password"),
        ({"base_url": f"https://example.invalid/v1?key={SECRET}"}, "no password or query"),
        ({"api_key_env": SECRET}, "not the key"),
        ({"api_key": SECRET}, "Did you mean api_key_env"),
        ({"settings": {"api_key": SECRET}}, "would be stored"),
        ({"settings": {"extra_body": {"routes": [{"clientSecret": SECRET}]}}}, "routes.clientSecret would be stored"),
        ({"platform": "azure"}, "for the providers anthropic and openai"),
        ({"provider": "openai", "platform": "vertex", "region": "global"}, "needs project"),
        ({"region": "global"}, "takes effect only with platform=bedrock or vertex"),
        ({"settings": {"tools": []}}, "evalkit sets 'tools' itself"),
        ({"settings": {"temperature": float("nan")}}, "finite"),
        ({"temperature": 0}, "settings.temperature"),
        ({"prices": {"input": 1}}, "prices.output"),
        ({"adapt": {"drop_image": True}}, "Did you mean drop_images"),
    ],
)
def test_bad_settings_are_explained_without_echoing_a_key(fields, message):
    with pytest.raises(ValidationError) as refused:
        model(**fields)
    assert message in explain(refused.value)
    assert SECRET not in explain(refused.value)


def test_parts_hold_what_affects_results_and_nothing_else():
    same = model(base_url="http://localhost:9/v1", retries=0, api_key_env="K", prices={"input": 1, "output": 1})
    assert same.parts() == model().parts()
    changes = [{"name": "n"}, {"settings": {"seed": 1}}, {"adapt": {"drop_images": True}}]
    for change in [*changes, {"base_url": "https://example.invalid/v1"}]:
        assert model(**change).parts() != model().parts()


def test_parts_are_those_of_the_first_release():
    settings = {"prompt_cache_key": "study", "max_tokens": 9, "schema": {"key": {"type": "string"}}}
    assert model(settings=settings).parts() == {
        "provider": "compatible",
        "name": "m",
        "host": "localhost",
        "settings.max_tokens": "9",
        "settings.prompt_cache_key": '"study"',
        "settings.schema": '{"key": {"type": "string"}}',
    }


def test_only_sending_needs_a_key():
    driver = ModelDriver(model(provider="anthropic", name="claude-haiku-4-5", base_url=None), ClientSettings())
    assert (driver.price(1000, 0), driver.sent(Presentation("Hello.", []))["tools"]) == (pytest.approx(0.001), [])
    with pytest.raises(EvalkitError, match="ANTHROPIC_API_KEY is not set"):
        driver.check_ready()


def test_clients_have_distinct_labels():
    clients = [ClientSettings(), ClientSettings(cut=2048), ClientSettings(name="deferred", summary=80, decoys=2)]
    assert [client.label for client in clients] == ["plain", "plain cut=2048", "deferred summary=80 decoys=2"]


def test_an_edited_decoy_file_is_a_changed_client(tmp_path):
    path = tmp_path / "decoys.json"
    client, parts = ClientSettings(decoys=str(path)), []
    for description in ("Old.", "New."):
        path.write_text(json.dumps([{"name": "d", "description": description, "inputSchema": {"type": "object"}}]))
        parts.append(client.parts(tmp_path))
    assert parts[0] != parts[1]


def test_bad_decoys_are_refused(tmp_path):
    (tmp_path / "d.json").write_text('[{"name": "d"}]')
    for decoys, message in [
        (99, "only 8"),
        ("missing.json", "missing.json"),
        (str(tmp_path / "d.json"), "inputSchema"),
    ]:
        with pytest.raises(EvalkitError, match=message):
            ModelDriver(model(), ClientSettings(decoys=decoys))
    with pytest.raises(ValidationError, match="how many"):
        ClientSettings(decoys=True)


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_a_providers_key_goes_only_to_its_own_address_unless_named(provider, monkeypatch):
    variable, elsewhere = f"{provider.upper()}_API_KEY", "https://example.invalid/v1"
    with pytest.raises(EvalkitError, match=f"{variable} is not set"):
        find_key(model(provider=provider, base_url=None))
    monkeypatch.setenv(variable, f"{SECRET}\n")
    assert find_key(model(provider=provider, base_url=None)).value == SECRET
    assert find_key(model(base_url=elsewhere)).value == ""
    for url in (elsewhere, f"http://api.{provider}.com"):
        with pytest.raises(EvalkitError, match=f"{variable} is not sent to"):
            find_key(model(provider=provider, base_url=url))
    assert find_key(model(provider=provider, base_url=elsewhere, api_key_env=variable)).value == SECRET


def test_a_gateways_key_stays_with_the_gateway(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.invalid/v1")
    assert model(provider="openai", base_url=None).endpoint == "https://gateway.invalid/v1"
    with pytest.raises(EvalkitError, match="is not sent to"):
        find_key(model(provider="openai", base_url="https://example.invalid/v1"))


def test_a_damaged_or_misplaced_key_is_refused_unseen(monkeypatch):
    monkeypatch.setenv("MY_KEY", f"{SECRET}\nsecond line")
    for variable, secret in [("MY_KEY", SECRET), ("gsk_pasted123", "gsk_pasted123")]:
        with pytest.raises(EvalkitError) as refused:
            find_key(model(api_key_env=variable))
        assert secret not in str(refused.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(EvalkitError, match=r"pip install '.\[openai\]'"):
        ModelDriver(model(), ClientSettings())


def test_settings_load_no_sdk():
    code = "import sys, evalkit.drivers.model.settings as m; m.ClientSettings().parts(m.Path()); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"anthropic", "openai", "genai_prices"} & set(loaded)


def test_library_prices_count_the_cache():
    # Claude Haiku 4.5 lists at $1 input, $0.10 cache read, $1.25 cache write ($2 for an hour) and $5 output.
    price = find_pricer(model(provider="anthropic", name="claude-haiku-4-5", base_url=None))
    tokens = Tokens(input=10_000, output=1000, cached=6000, cache_write=3000, cache_write_long=1000)
    assert price(tokens) == pytest.approx((1000 * 1 + 6000 * 0.1 + 2000 * 1.25 + 1000 * 2 + 1000 * 5) / 1e6)


def test_the_service_tier_changes_the_price():
    standard, flex = (
        find_pricer(model(provider="openai", name="gpt-5.4", base_url=None, settings=tier))(Tokens(1000, 1000))
        for tier in ({}, {"service_tier": "flex"})
    )
    assert flex == pytest.approx(standard / 2)


def test_the_users_prices_come_first():
    prices = {"input": 2, "output": 10, "cached": 1}
    price = find_pricer(model(provider="openai", name="gpt-4o", prices=prices))
    assert price(Tokens(input=1000, output=100, cached=400, cache_write=100)) == pytest.approx(2600 / 1e6)


def test_a_compatible_server_is_priced_by_its_address():
    assert find_pricer(model(name="gpt-4o")) is None
    assert find_pricer(model(name="gpt-4o", base_url="https://example.invalid/v1")) is None
    assert find_pricer(model(name="openai/gpt-4o", base_url="https://openrouter.ai/api/v1"))(Tokens(1000, 0)) > 0
    assert find_pricer(model(provider="openai", name="no-such-model", base_url=None)) is None
