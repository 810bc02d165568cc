# Requests that none of their tools can serve. multiple.yaml says where they come from.
table: irrelevance.jsonl
task:
  id: "{{id}}"
  prompt: "{{question}}"
  tools: "{{function}}"
  tags: [bfcl, irrelevance]
  check: {first_call: none}
