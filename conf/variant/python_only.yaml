# Short texts, with every parameter hidden but the code.
description: minimal
hide: [control, requirements, stdin, timeout_ms]
tool:
  parameters:
    python:
      description: One complete Python cell. The last expression prints; plots return as images.
