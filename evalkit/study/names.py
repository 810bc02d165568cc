"""Refusing secrets in settings and task names. A resume needs these, so they are stored without redaction."""

import re

from evalkit.errors import EvalkitError
from evalkit.redaction import has_credential, has_match
from evalkit.study.plan import Plan
from evalkit.support.json_data import leaves

# These settings hold no personal data, and a pattern of `redact` could match one of them by chance.
_NOBODYS_DATA = re.compile(r"(model|driver|judge|launcher)\..*|server\.target|folder|results|study|redact|command")


def refuse_secrets_in_names(plan: Plan) -> None:
    settings = [arm.model_dump(mode="json", exclude_unset=True) for arm in plan.spec.arms]
    settings.append(plan.spec.model_dump(mode="json", exclude_unset=True, exclude={"arms"}))
    settings.append({"results": str(plan.root), "study": plan.study})
    written = [(key.replace(".options.", "."), value) for each in settings for key, value in leaves(each).items()]
    written += [(task.origin, name) for task in plan.tasks for name in (task.id, task.cluster, *task.tags) if name]
    for place, value in written:
        if has_credential(f"{place} {value}"):
            raise EvalkitError(
                f"{place} holds a key, but must be stored as written: {value}. "
                "Name the key's variable instead, as in server.env or model.api_key_env."
            )
        if isinstance(value, str | list) and not _NOBODYS_DATA.fullmatch(place) and has_match(str(value)):
            raise EvalkitError(
                f"{place} matches a pattern of redact, but must be stored as written: {value}. "
                "Reword it, narrow the pattern, or move the text to a file."
            )
