# Anthropic's Messages API. The key is read from ANTHROPIC_API_KEY unless api_key_env names another variable.
provider: anthropic
name: null
base_url: null
api_key_env: null
platform: null     # bedrock (with region), vertex (with region and project) or azure (with base_url)
region: null
project: null
settings: {}       # fields of the request, passed through: temperature, max_tokens, thinking, ...
adapt: {}          # changes to tools that the provider would refuse; see docs/models.md
prices: null       # {input, output, cached, cache_write} in US dollars per million tokens; null looks them up
