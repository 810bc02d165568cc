# @package _global_
question: How do two wordings compare on discovery, language, polling, dependencies, recovery and tokens?
tasks: [situations, core]
repeats: 3
scorecard:
  Discovery:
    tags: [discovery]
    avoid: [no_call]
  Language:
    tags: [language-choice]
    avoid: # it looked for the data in a language that does not have it
      - "error:send:NameError"
      - "error:send:Error: Catalog Error"
      - "error:send:Error: object"
  Polling, input:
    tags: [polling, input]
    avoid: ["declared:short_polls", "declared:resubmissions"]
    unless: [interrupt] # there a short wait is the way to stop in time
  Dependencies:
    tags: [dependencies]
    avoid: ["parameter:send:requirements"]
    unless: [missing-package]
  Recovery:
    tags: [recovery, interrupt, restart]
    avoid: ["declared:restarts"]
    unless: [crash, restart]
  Tokens:
    metric: total_tokens
hydra:
  sweeper:
    params:
      variant: baseline,terse
