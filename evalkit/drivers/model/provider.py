"""A model at its provider: how a request to it is written, sent and priced."""

import re
from functools import cached_property
from pathlib import Path

from evalkit.calls import Image
from evalkit.drivers.model.access import find_key, import_sdk, is_home, with_variables
from evalkit.drivers.model.endpoint import Endpoint
from evalkit.drivers.model.faults import Fault, FaultKind
from evalkit.drivers.model.messages import Tokens
from evalkit.drivers.model.prices import dearest, find_price
from evalkit.drivers.model.settings import HOSTED, ModelSettings
from evalkit.drivers.model.wire import load_wire
from evalkit.support.json_data import Json, to_json

_ADDED_TOKENS = 1000  # a provider's own instructions for tools, and its chat template
_OUTPUT_ALLOWANCE = 4096  # reserved where no limit is set


class Provider:
    """Shared by the conversations that run at once. Building it sends nothing and needs no key.

    `group` is where the user wrote the model's settings, such as `judge`.
    """

    def __init__(self, model: ModelSettings, folder: Path, group: str = "model") -> None:
        import_sdk(model)  # takes a second, which must not fall into a trial
        self.model, self.group = model, group
        self.wire = load_wire(model, folder)
        self.output_limit = self.wire.output_limit
        self._price = find_price(model)
        self._refused_fields: set[str] = set()
        # The hosted APIs refuse a prompt that is too long.
        self.may_cut_prompts = not (model.endpoint in HOSTED.values() or (model.platform and is_home(model)))

    @cached_property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.wire, find_key(self.model, self.group))

    def check_ready(self) -> None:
        find_key(self.model, self.group)
        self.settings()

    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        written = self.wire.request(system, tools, history)
        return {key: value for key, value in written.items() if key not in self._refused_fields} | self.settings()

    def drop_refused_field(self, request: Json, fault: Fault) -> bool:
        """Whether the provider objects to a field that the request can do without. Later requests then leave it out."""
        if fault.kind not in (FaultKind.REJECTED, FaultKind.MALFORMED_REQUEST):
            return False
        for field, signs in self.wire.optional_fields.items():
            if field in request and field not in self.model.settings and re.search(signs, fault.message, re.IGNORECASE):
                self._refused_fields |= {field, "stream_options"} if field == "stream" else {field}
                return True
        return False

    def price(self, tokens: Tokens) -> float | None:
        return self._price(tokens) if self._price else None

    def most_usd(self, request: Json, images: list[Image]) -> float:
        """Given an output limit, no less than the request can cost: no token is shorter than a byte."""
        if self._price is None:
            return 0.0
        tokens = text_bytes(request, images) + _ADDED_TOKENS + len(images) * self.wire.most_image_tokens
        limit = max(self.output_limit or 0, self.wire.limit_in(request) or 0)  # a real client sets its own
        return dearest(self._price, tokens, limit or _OUTPUT_ALLOWANCE)

    async def aclose(self) -> None:
        if endpoint := vars(self).pop("endpoint", None):
            await endpoint.aclose()

    def settings(self) -> Json:
        """The user's fields of a request, with the variables that they name read."""
        settings: Json = with_variables(self.model.settings, f"{self.group}.settings")
        return settings


def text_bytes(request: Json, images: list[Image]) -> int:
    """The request's size without the base64 of its images."""
    size = len(to_json(request).encode(errors="replace"))
    encoded = sum(len(image.data) * 4 // 3 for image in images)
    return size - encoded if encoded < size else size  # a user's wire may leave images out
