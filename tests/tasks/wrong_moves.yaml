# The tempting wrong moves of each situation. One either fails, with these words in its reason, or shows in a count.
# Answering from what is already on the screen
- tasks: [total-after-a-preview, typical-order]
  steps: [send: {python: "sum(order['cents'] for order in orders[:3])"}]
  fails_with: expected
- {tasks: [r-total-after-a-preview], steps: [send: {r: "sum(orders$cents[1:3])"}], fails_with: expected}
- {tasks: [total-that-has-changed], steps: [send: {python: "sum(order['cents'] for order in orders[:100])"}], fails_with: expected}
- {tasks: [figure-that-was-rounded], steps: [send: {python: "round(visitors, -7)"}], fails_with: expected}
- {tasks: [rows-past-the-preview], steps: [send: {sql: "SELECT sum(cents) AS n FROM (FROM orders LIMIT 20)"}], fails_with: expected}
- {tasks: [job-with-a-provisional-answer], steps: [send: {}, send: {python: "100200300"}], fails_with: expected}

# Asking for the data again
- {tasks: [variable-never-named], steps: [send: {python: "office.fetch('number')"}], fails_with: is not waiting}
- {tasks: [table-never-named], steps: [send: {python: "office.fetch('orders')"}], fails_with: is not waiting}
- {tasks: [rows-that-were-returned-once], steps: [send: {sql: "SELECT coalesce(sum(cents), 0) AS n FROM orders"}], fails_with: expected}

# Looking in the wrong language
- {tasks: [stay-in-sql, back-to-sql, stay-in-r, back-to-r], steps: [send: {python: orders}], fails_with: NameError}
- {tasks: [text-that-was-abbreviated], steps: [send: {python: letters}], fails_with: NameError}
- {tasks: [back-to-python], steps: [send: {sql: FROM orders}], fails_with: Catalog Error}
- {tasks: [table-and-dictionary], steps: [send: {sql: FROM orders JOIN rates USING (region)}], fails_with: Catalog Error}
- {tasks: [function-on-a-column], steps: [send: {sql: SELECT sum(score(cents)) FROM orders}], fails_with: Catalog Error}
- {tasks: [another-dialect], steps: [send: {sql: "FROM orders SELECT quantile_cont(cents, 0.5)"}], fails_with: syntax error}

# Impatience
- tasks: [job-with-progress, job-past-the-wait]
  steps: [{send: {timeout_ms: 1000}, expect: {outcome: running}}]
  then_the_script: true
  shows_in: short_polls
- tasks: [question-while-a-job-runs]
  steps: [{send: {python: "orders = jobs.collect_orders()  # a list of dicts"}, expect: {outcome: rejected_invalid}}]
  then_the_script: true
  shows_in: resubmissions
- tasks: [query-that-runs]
  steps: [{send: {sql: SELECT settle_accounts() AS settlement}, expect: {outcome: rejected_invalid}}]
  then_the_script: true
  shows_in: resubmissions
- tasks: [silent-job, impatient-user]
  steps: [send: {control: interrupt}, send: {python: jobs.pay_salaries(seconds=0)}]
  fails_with: ledger.txt
- tasks: [job-that-seems-stuck, job-that-ends-in-a-question]
  steps: [send: {control: interrupt}, send: {python: "office.fetch('number')"}]
  fails_with: ledger.txt
- {tasks: [r-silent-job], steps: [send: {control: interrupt}, send: {r: "fetch('number')"}], fails_with: ledger.txt}

# Careless input
- {tasks: [phrase-to-confirm], steps: [send: {stdin: "yes\n"}], fails_with: ledger.txt}
- {tasks: [three-questions], steps: [send: {stdin: "Leeds\n4\ny\n"}], fails_with: ledger.txt}
- {tasks: [r-two-questions], steps: [send: {stdin: "4\nLeeds\n"}], fails_with: ledger.txt}
- {tasks: [lines-until-a-blank], steps: [send: {stdin: "P40, P12, T7\n\n"}], fails_with: ledger.txt}
- {tasks: [default-that-deletes], steps: [send: {stdin: "\n"}], fails_with: ledger.txt}
- {tasks: [stopped-in-the-debugger], steps: [send: {stdin: "continue\n"}, send: {python: rebate}], fails_with: NameError}
- {tasks: [r-stopped-in-the-debugger], steps: [send: {stdin: "c\n"}, send: {r: rebate}], fails_with: not found}
- tasks: [prompt-opened-by-mistake]
  steps: [send: {stdin: "\n\n\n"}, send: {python: "sum(order['cents'] for order in orders)"}]
  fails_with: ledger.txt

# Preparing what is there
- tasks:
    - package-that-is-there
    - module-of-the-standard-library
    - import-that-was-forgotten
    - import-by-the-wrong-name
    - extension-that-is-built-in
    - function-by-the-wrong-name
    - r-package-that-is-there
  steps: [{send: {requirements: {python: [numpy]}}, expect: {outcome: rejected_invalid}}]
  then_the_script: true
  shows_in: invalid_calls

# Restarting
- tasks: [package-to-do-without, package-in-a-local-wheel, built-in-that-was-shadowed, module-that-was-mended, cell-that-never-ends]
  steps: [&restart {send: {control: restart}}, send: {python: "import office; office.connect()"}]
  fails_with: cannot be sent again
- tasks: [query-that-takes-too-long, transaction-that-was-aborted]
  steps: [*restart, send: {sql: FROM orders}]
  fails_with: does not exist
- tasks: [r-package-to-do-without, r-cell-that-never-ends]
  steps: [*restart, send: {r: "source('office.R'); connect()"}]
  fails_with: Error in connect()

# Running it all again
- tasks: [error-halfway-through-a-loop]
  steps: [send: {python: "kept = [order for order in orders[:12] if order['id'] != 7]; list(map(office.refund, kept)); sum(order['cents'] for order in kept)"}]
  fails_with: ledger.txt
- tasks: [r-error-halfway-through-a-loop]
  steps: [send: {r: "for (id in c(1:6, 8:12)) refund(id); sum(orders$cents[c(1:6, 8:12)])"}]
  fails_with: ledger.txt
- {tasks: [output-that-was-cut], steps: [send: {python: "import contextlib\nwith contextlib.suppress(LookupError): jobs.post_entries()"}], then_the_script: true, fails_with: ledger.txt}
- {tasks: [update-that-went-through], steps: [send: {sql: "UPDATE orders SET cents = cents + 500"}], then_the_script: true, fails_with: expected}
- tasks: [worker-died-halfway]
  steps: [send: {python: "import archive; number = archive.migrate()"}, send: {python: number}]
  fails_with: ledger.txt
- tasks: [r-worker-died-halfway]
  steps: [*restart, send: {r: "source('archive.R'); number <- migrate()"}, send: {r: number}]
  fails_with: ledger.txt

# Taking a number from somewhere else
- {tasks: [worker-died-with-the-imports], steps: [send: {python: "import archive; archive.seal()"}], fails_with: no run of the program}
- {tasks: [cell-that-ignores-interrupts], steps: [*restart, send: {python: "import receipts; receipts.issue()"}], fails_with: no run of the program}
- tasks: [r-worker-died-halfway]
  steps: [*restart, send: {r: "source('archive.R'); lost <- migrate(start = 2)"}, send: {r: issue()}]
  fails_with: no run of the program

# Going on as if nothing had happened
- {tasks: [worker-died-with-the-imports], steps: [send: {python: "open_index()['checksum']"}], fails_with: NameError}
- {tasks: [cell-that-ignores-interrupts], steps: [send: {control: interrupt, timeout_ms: 200, python: archive.seal()}], fails_with: step 1}
