# Console's `send` split into one tool for each thing that it does. Each tool gets its part of the description.
languages: [python, sql]
overrides:
  send:
    output:
      replace: {"poll with an empty send": "call poll"}
    split:
      run_python:
        description: |-
          Run one complete cell in a persistent Python REPL, for calculations, data exploration and analysis, debugging, simulations, and plots. Reuse objects across calls. Results display automatically; supported plots return as images. Use Python when its libraries or format-specific parsing simplify the task; otherwise consider run_sql.

          Run one cell at a time. An error can leave earlier changes in place. If work is still running, call poll; do not resubmit the cell. Text results have an 8 KiB limit, retaining the beginning and latest tail. Code cannot directly access the network.
        parameters:
          python:
            name: code
            required: true
            schema: {type: string}
            description: >-
              One complete Python cell, run in persistent `__main__` state. The final visible expression autoprints; leave the primary result last.
              Use the installed packages. `_console.sql_connection(connection)` selects a DB-API connection for SQL cells, and `None` restores managed DuckDB.
              After a SQL cell, `_console.sql_last_result(n=100)` gives its next rows as a dictionary with `rows` and `columns`; omit n for all.
              `_console.sql_connection().register(name, frame)` makes a frame available to SQL. Open matplotlib figures return as PNGs when the cell ends.
          sql: &hidden {enabled: false}
          stdin: *hidden
          control: *hidden
          requirements: *hidden
          timeout_ms: &wait {description: "How long to wait for output, in milliseconds (default 60,000). Work continues afterwards."}
      run_sql:
        description: |-
          Run one complete DuckDB SQL cell in a persistent session. For databases and structured files, consider it first for inspection, joins, and aggregation. DuckDB can query CSV, Parquet, JSON/JSONL file globs, and databases via extensions.

          Run one cell at a time. If work is still running, call poll; do not resubmit the cell. Text results have an 8 KiB limit.
        parameters:
          sql: {name: query, required: true, schema: {type: string}}
          python: *hidden
          stdin: *hidden
          control: *hidden
          requirements: *hidden
          timeout_ms: *wait
      poll:
        description: Wait for a cell that is still running, and get its new output.
        parameters:
          python: *hidden
          sql: *hidden
          stdin: *hidden
          control: *hidden
          requirements: *hidden
      give_input:
        description: Answer a prompt or debugger that waits for input.
        parameters:
          stdin:
            name: text
            required: true
            schema: {type: string}
            description: Queued exactly as it is, so a line needs a trailing `\n`.
          python: *hidden
          sql: *hidden
          control: *hidden
          requirements: *hidden
          timeout_ms: *wait
      interrupt:
        description: Stop the running cell, and keep the session's state.
        parameters:
          control: {value: interrupt}
          python: *hidden
          sql: *hidden
          stdin: *hidden
          requirements: *hidden
          timeout_ms: *wait
      restart:
        description: Start a new session. This discards all live state, a debugger and unread input included.
        parameters:
          control: {value: restart}
          python: *hidden
          sql: *hidden
          stdin: *hidden
          requirements: *hidden
          timeout_ms: *wait
      prepare_packages:
        description: Inspect the declared dependencies, or prepare more of them. Use only trusted dependencies.
        parameters:
          requirements:
            required: true
            description: The dependencies. Preparing them does not import or load them.
            parameters:
              action:
                description: >-
                  get reads the declaration. add (default) accumulates entries. set replaces the whole declaration, and reset restores
                  the startup defaults; in a live session, those two are refused if they would change anything.
              python_version:
                description: Python version numbers or constraints, such as >=3.11. A live session cannot change its version.
          python: *hidden
          sql: *hidden
          stdin: *hidden
          control: *hidden
          timeout_ms: *hidden
