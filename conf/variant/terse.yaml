# Short texts for the tool and for its parameters, whose texts are most of the definition.
# No text names another parameter or a language, so this works with any `hide` and `languages`.
description: minimal
tool:
  parameters:
    r:
      description: One complete R cell. Visible values print; plots return as images.
    python:
      description: One complete Python cell. The last expression prints; plots return as images.
    sql:
      description: One complete DuckDB SQL cell. Files can be queried by name.
    timeout_ms:
      description: Milliseconds to wait for output (default 60000). Work continues afterwards.
    control:
      description: "`interrupt` stops running work and keeps state; `restart` discards state."
    stdin:
      description: Text for a waiting prompt or debugger. End a line with a newline.
    requirements:
      description: Dependencies to prepare before the cell runs.
      parameters:
        action:
          description: Get, add to (the default), set or reset the declared dependencies.
        r:
          description: Package references.
        python:
          description: PEP 508 specifiers.
        python_version:
          description: Interpreter version constraints.
        duckdb:
          description: Extension names.
        exclude_newer:
          description: Latest publication date, such as 2026-01-01.
