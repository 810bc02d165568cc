"""A stand-in that counts tokens and bills by the providers' documented rules for caching and batches."""

import json

from tests.support.model_servers_batches import BatchServer

READ, WRITE, BATCH = 0.1, 1.25, 0.5  # as factors of the price
LEAST_CACHED = 1024  # tokens


class BillingServer(BatchServer):
    """The tools and the system prompt are cached if a breakpoint follows them. The rest differs by task.

    A batch reads the cache as other requests do, unless that is turned off. The providers only promise to try.
    """

    batches_read_the_cache = True

    def __init__(self, provider, policy, model, input_usd, output_usd, output_tokens=50):
        super().__init__(provider, policy, models=[model])
        self.output_tokens = output_tokens
        self.prices, self.billed, self.cache, reply = (input_usd / 1e6, output_usd / 1e6), 0.0, set(), self.api.reply
        self.api.reply = lambda say, asked: reply(say, asked) | {"usage": self.bill(asked)}

    def bill(self, asked):
        is_openai = self.provider == "openai"
        messages = asked["input" if is_openai else "messages"]
        told = [each for each in messages[:1] if each.get("role") == "developer"]
        tools = json.dumps(asked.get("tools"))
        prefix = tools + (system := json.dumps([asked.get("system"), asked.get("instructions"), told]))
        whole = prefix + json.dumps(messages[len(told) :])
        is_marked = ("prompt_cache_breakpoint" if is_openai else "cache_control") in system
        breakpoints = [tools] * ("cache_control" in tools) + [prefix] * is_marked
        breakpoints += [whole] * (is_openai or "cache_control" in asked)
        breakpoints = [each for each in breakpoints if len(each) // 4 >= LEAST_CACHED]
        cache = self.cache if asked.get("stream") or self.batches_read_the_cache else ()
        read = max((len(each) // 4 for each in breakpoints if each in cache), default=0)
        written = max((len(each) // 4 for each in breakpoints), default=0) - read
        plain = len(whole) // 4 - read - written
        self.cache.update(breakpoints)
        usd = (plain + READ * read + WRITE * written) * self.prices[0] + self.output_tokens * self.prices[1]
        self.billed += usd * (1 if asked.get("stream") else BATCH)
        if is_openai:
            details = {"cached_tokens": read, "cache_write_tokens": written}
            return {
                "input_tokens": len(whole) // 4,
                "input_tokens_details": details,
                "output_tokens": self.output_tokens,
            }
        cached = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        return {"input_tokens": plain, **cached, "output_tokens": self.output_tokens}
