# @package _global_
question: Which wording of the tool's description serves the agent best?
exclude: # terse brings its own description
  - {variant: terse, description: [minimal, operational, behavioural, empty]}
hydra:
  sweeper:
    params:
      variant: baseline,terse
      description: null,minimal,operational,behavioural,empty # null: generated, or the variant's own
