# OpenRouter, with names such as anthropic/claude-haiku-4.5. The key is read from OPENROUTER_API_KEY.
provider: openrouter
name: null
base_url: null
api_key_env: null
settings: {}       # fields of the request, passed through: temperature, max_tokens, seed, ...
adapt: {}          # changes to tools that the provider would refuse; see docs/models.md
prices: null       # {input, output, cached, cache_write} in US dollars per million tokens; null looks them up
