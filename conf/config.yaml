# Every setting, as docs/configuration.md describes it. Null takes the variant's value, or else the default shown.
defaults:
  - _self_
  - variant@variant: null
  - server: console
  - driver: scripted
  - model: null
  - client: plain
  - model@judge: null
  - model@writer: null

# The presentation
languages: null # [python, sql]
hide: null # none
description: null # generated
instructions: null # generated
tool: {}
overrides: {}
output: {}
only: null # all
merge: null
tool_order: null # advertised
tool_search: null # false
system: null
files: null
skills: null
label: null

# The trials
tasks: null # core
select: {}
data: null
replay: {}
repeats: null # 1
stop: null # or decided
margin: null
effect: null # 0.1
recheck: true
reuse: false
reuse_days: 7
limits: {}

# The study
question: null
scorecard: {}
exclude: []
results: results
study: null
baseline: null
budget_usd: null
seed: 0
concurrency: null
requests_at_once: null
jobs: 16
redact: []

# For `evalkit optimize` and `evalkit ablate`
optimize: {}
ablate: {}

hydra:
  mode: MULTIRUN
  run: {dir: ""} # results= says where everything goes
  sweep: {dir: ""}
