# For mcp-server-memory: only the names and the facts.
overrides:
  search_nodes:
    output: {select: "entities[].{name: name, facts: join('; ', observations)}", format: csv}
