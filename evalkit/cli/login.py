"""`evalkit login`: OAuth for an HTTP server."""

import argparse
from functools import partial
from typing import TYPE_CHECKING

from evalkit.errors import EvalkitError

if TYPE_CHECKING:
    from evalkit.servers.settings import OAuthSettings


def login_command(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="evalkit login",
        description="Log in to an HTTP server with OAuth. Later runs use the tokens, and refresh them.",
        epilog="It opens a browser, unless you give server.oauth.issuer, .client_id and .client_secret=VARIABLE.",
    )
    parser.add_argument("settings", nargs="+", metavar="URL | KEY=VALUE", help="such as +experiment=mine")
    parser.add_argument("--logout", action="store_true", help="revoke the server's tokens, and delete them")
    options = parser.parse_intermixed_args(arguments)

    from evalkit.config.sweep import compose
    from evalkit.servers.choose import server_settings
    from evalkit.servers.oauth import tokens_folder
    from evalkit.support.background import run_async
    from evalkit.support.json_data import to_json
    from evalkit.support.terminal import say

    settings = []
    for each in options.settings:
        settings += (
            ["server=http", f"server.url={to_json(each)}"] if each.startswith(("http://", "https://")) else [each]
        )
    spec = compose(settings).spec
    servers = dict(pair for arm in spec.arms for pair in server_settings(arm.server, spec.folder).logins(spec.folder))
    if not servers:
        raise EvalkitError("login needs a server that runs at a URL. Give that, or the settings of your study.")
    for url, oauth in servers.items():
        run_async(partial(_log_in, url, oauth, out=options.logout))
        say(f"Logged out of {url}." if options.logout else f"Logged in to {url}. Its tokens are in {tokens_folder()}.")
    return 0


async def _log_in(url: str, settings: "OAuthSettings", *, out: bool) -> None:
    from mcp.client.oauth import OAuthError, PreRegistrationRequiredError

    from evalkit.servers.oauth import described, user_auth

    auth = user_auth(url, settings, opens_browser=True)
    try:
        await (auth.delete_tokens() if out else auth.refresh() if settings.needs_no_browser else auth.authorize())
    except PreRegistrationRequiredError as error:
        raise EvalkitError(
            f"{error.issuer} wants clients registered beforehand. Register one there, and give server.oauth.issuer, "
            ".client_id and .redirect_uri, such as http://127.0.0.1:8765/callback."
        ) from None
    except OAuthError as error:
        raise EvalkitError(f"Cannot log in to {url}. {described(error)}") from None
