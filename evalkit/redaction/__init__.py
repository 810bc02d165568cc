"""How secrets are kept out of all that evalkit stores, prints, exports or sends to a model. Start at `door.py`."""

from evalkit.redaction.door import (
    FROM_VARIABLE,
    SEALED,
    Converted,
    disclose,
    forget_secrets,
    has_credential,
    has_match,
    keep_secret,
    redact,
    redact_definition,
    redact_matches,
    redacted,
    redacting,
    setting_with_secret,
    withheld,
    withheld_tools,
    without_known_secrets,
)
from evalkit.redaction.foreign import holds_credential, keep_credentials_in, keep_keys_in, scrubbed
from evalkit.redaction.names import holds_secret, is_secret_name, may_be_secret, named_values
from evalkit.redaction.spans import REDACTED

__all__ = [
    "FROM_VARIABLE",
    "REDACTED",
    "SEALED",
    "Converted",
    "disclose",
    "forget_secrets",
    "has_credential",
    "has_match",
    "holds_credential",
    "holds_secret",
    "is_secret_name",
    "keep_credentials_in",
    "keep_keys_in",
    "keep_secret",
    "may_be_secret",
    "named_values",
    "redact",
    "redact_definition",
    "redact_matches",
    "redacted",
    "redacting",
    "scrubbed",
    "setting_with_secret",
    "withheld",
    "withheld_tools",
    "without_known_secrets",
]
