# Chat Completions at base_url: llama.cpp, vLLM, Ollama and others. No key is sent unless api_key_env names one.
provider: compatible
name: null
base_url: null
api_key_env: null
wire: null         # MODULE.CLASS, for a format of your own
settings: {}       # fields of the request, passed through: temperature, max_tokens, seed, ...
adapt: {}          # changes to tools that the provider would refuse; see docs/models.md
prices: null       # {input, output, cached, cache_write} in US dollars per million tokens; null looks them up
