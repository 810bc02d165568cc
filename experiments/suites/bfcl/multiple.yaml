# The Berkeley Function Calling Leaderboard, by its authors (Apache-2.0). The data is not shipped.
#   evalkit tasks=bfcl data=FOLDER server=none driver=model ...
# FOLDER holds its set "multiple" as multiple.jsonl, that set's possible answers as multiple_answers.jsonl, and its set
# "irrelevance" as irrelevance.jsonl.
table: multiple.jsonl
join: {table: multiple_answers.jsonl, on: id}
task:
  id: "{{id}}"
  prompt: "{{question}}"
  tools: "{{function}}"
  tags: [bfcl, multiple]
  check: {first_call: {possible_answer: "{{ground_truth}}"}, ignore_case: true}
