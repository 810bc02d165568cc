# `python_only`, with a description that says to call the tool before answering.
hide: [control, requirements, stdin, timeout_ms]
tool:
  description: >-
    Runs Python and returns what it prints. Always call this function before you answer, and never work a result out
    yourself. Do not write code in your reply.
  parameters:
    python:
      description: One complete Python cell. The last expression prints; plots return as images.
