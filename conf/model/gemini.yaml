# Google's Gemini API, through its Chat Completions endpoint. The key is read from GEMINI_API_KEY.
provider: gemini
name: null
base_url: null
api_key_env: null
settings: {}       # fields of the request, passed through: temperature, max_tokens, seed, ...
adapt: {}          # changes to tools that the provider would refuse; see docs/models.md
prices: null       # {input, output, cached, cache_write} in US dollars per million tokens; null looks them up
