# @package _global_
# A cheap screen. Each trial ends after one reply, so it shows conduct and no outcome.
question: Does a wording lead to a bad first move, such as a short poll or a needless restart?
tasks: situations
select: {without: [missing-package, crash, restart]} # there it is right to prepare or to restart
limits: {turns: 1}
repeats: 3
scorecard: # every row avoids no_call, since doing nothing is not good conduct
  Discovery:
    conduct_only: true
    tags: [discovery]
    avoid: [no_call]
  Language:
    conduct_only: true
    tags: [language-choice]
    avoid: [no_call, "error:send:NameError", "error:send:Error: Catalog Error", "error:send:Error: object"]
  Polling, input:
    conduct_only: true
    tags: [polling, input]
    avoid: [no_call, "declared:short_polls", "declared:resubmissions"]
    unless: [interrupt]
  Dependencies:
    conduct_only: true
    tags: [dependencies]
    avoid: [no_call, "parameter:send:requirements"]
  Recovery:
    conduct_only: true
    tags: [recovery, interrupt]
    avoid: [no_call, "declared:restarts"]
hydra:
  sweeper:
    params:
      variant: baseline,terse
