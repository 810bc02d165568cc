"""OAuth for HTTP servers, through the SDK. All runs and jobs of a user share one store of tokens.

Sharing matters: a refresh token often works once, so two processes that each refreshed their own copy would lose it.
"""

from pathlib import Path

from mcp.client import oauth

from evalkit.errors import EvalkitError
from evalkit.redaction import keep_secret
from evalkit.servers.settings import OAuthSettings, variables


def tokens_folder() -> Path:
    """Where tokens are kept. No trial can read ~/.config, and the SDK makes the folder private to the user."""
    return Path.home() / ".config" / "evalkit" / "oauth"


class _Store(oauth.FileOAuthStore):
    """The SDK's token store, which also registers each token as a secret to redact."""

    async def get(self, key: oauth.StoreKey) -> str | None:
        return _keeping_secrets(key, await super().get(key))

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        return await super().compare_and_set(key, expected, _keeping_secrets(key, value), ttl)


def _keeping_secrets(key: oauth.StoreKey, value: str | None) -> str | None:
    if value and key.kind.endswith("tokens") and (tokens := oauth.StoredTokens.model_validate_json(value).tokens):
        client_secret = tokens.client and tokens.client.client_secret
        for secret in (tokens.access_token, tokens.refresh_token, tokens.extra.get("id_token"), client_secret):
            if isinstance(secret, str):
                keep_secret(secret, "access_token")
    return value


def user_auth(url: str, settings: OAuthSettings, *, opens_browser: bool = False) -> oauth.UserAuth:
    """An auth that adds a token to each request, and refreshes a token that is expiring or was rejected."""
    client = None
    if settings.client_id and settings.issuer:
        name = settings.client_secret
        secret = variables([name], "server.oauth.client_secret")[name] if name else None
        client = oauth.RegisteredClient(issuer=settings.issuer, client_id=settings.client_id, client_secret=secret)
    try:
        own = oauth.ServerSettings(
            client=client,
            issuer=settings.issuer,
            grant=oauth.client_credentials if settings.needs_no_browser else None,
            scopes=settings.scopes or ([] if settings.needs_no_browser else None),
            redirect_uri=settings.redirect_uri,
            allow_fixed_redirect_uri=client is not None,  # the client belongs to one issuer, so none can be confused
        )
    except ValueError as error:
        raise EvalkitError(f"server.oauth: {error}") from None
    app = oauth.OAuthApp(
        "evalkit",
        store=_Store(tokens_folder(), encryption_key=None),
        authorization_handler=oauth.authorize_in_browser if opens_browser else None,
        server_settings={url: own},
    )
    return app.auth(url, user_id="local")


async def stored_auth(url: str, settings: OAuthSettings) -> oauth.UserAuth | None:
    """The auth for this server, or None if the user has neither logged in nor given client credentials."""
    if not (settings.needs_no_browser or tokens_folder().exists()):
        return None
    auth = user_auth(url, settings)
    return auth if settings.needs_no_browser or await auth.get_tokens() else None


def described(error: oauth.OAuthError) -> str:
    return ": ".join(filter(None, [str(error), error.error_code, error.description]))
