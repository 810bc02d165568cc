# For the public mcp-server-memory. The tasks are model-written, and the machines are made up.

- id: mail-memory
  prompt: Which mail machine at the north site has 40 GB of memory?
  files: [machines.jsonl]
  check: {contains: mail-04, called: search_nodes}
  scripts: [[search_nodes: {query: mail}]]

- id: build-service
  prompt: Which build machine at the west site was last serviced in 2022?
  files: [machines.jsonl]
  check: {contains: build-03, called: search_nodes}
  scripts: [[search_nodes: {query: build}]]

- id: south-backup
  prompt: Which backup machine at the south site has 8 GB of memory?
  files: [machines.jsonl]
  check: {contains: backup-05, called: search_nodes}
  scripts: [[search_nodes: {query: south}]]

- id: largest-mail
  prompt: Which mail machine at the south site has 40 GB of memory?
  files: [machines.jsonl]
  check: {contains: mail-09, called: search_nodes}
  scripts: [[search_nodes: {query: 40 GB}]]
