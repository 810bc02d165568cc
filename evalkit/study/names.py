"""A study is resumed by its settings and its tasks' names. So they are stored as written, and may hold no secret."""

from evalkit.errors import EvalkitError
from evalkit.redaction import has_credential, has_match
from evalkit.study.plan import Plan
from evalkit.support.json_data import leaves

# A pattern of `redact` may well match a model's name or a folder by chance, and these hold nobody's data.
_NOBODYS_DATA = ("model.", "driver.", "judge.", "launcher.", "server.target", "folder", "redact", "command")


def refuse_secrets_in_names(plan: Plan) -> None:
    settings = [plan.spec.model_dump(mode="json", exclude_unset=True, exclude={"arms"})]
    settings += [arm.model_dump(mode="json", exclude_unset=True) for arm in plan.spec.arms]
    written = [(key, str(value)) for each in settings for key, value in leaves(each).items()]
    written += [(task.origin, name) for task in plan.tasks for name in (task.id, task.cluster or "", *task.tags)]
    for place, text in [*written, ("folder", f"{plan.root} {plan.study}")]:
        if has_credential(f"{place} {text}"):
            raise EvalkitError(
                f"{place.replace('.options.', '.')} holds a key, and is stored as written: {text}. "
                "Name the key's variable instead, as in server.env or model.api_key_env."
            )
        if not place.startswith(_NOBODYS_DATA) and has_match(text):
            raise EvalkitError(
                f"{place.replace('.options.', '.')} holds what redact finds, and is stored as written: {text}. "
                "Reword it, narrow the pattern, or move the text to a file."
            )
