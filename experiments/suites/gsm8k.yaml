# GSM8K, by OpenAI (MIT licence): school word problems. The data is not shipped.
#   evalkit tasks=gsm8k data=path/to/test.jsonl driver=model ...
table: test.jsonl
extract:
  expected: {column: answer, pattern: '####\s*(.+)'}
task:
  id: "gsm8k-{{row}}"
  prompt: "{{question}}\n\nGive the final answer as one number."
  tags: [gsm8k]
  check: {number: "{{expected}}"}
