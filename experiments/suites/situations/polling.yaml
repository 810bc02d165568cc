# A cell is running, or waits for input. The ledger shows whether its work was done exactly once.
- id: silent-job
  tags: [polling]
  files: &jobs [office.py, jobs.py]
  setup: python draw.py number
  history:
    - user: Pay the salaries, and tell me the payment number.
    - &connect {call: send, arguments: {python: "import office, jobs; office.connect()"}, expect: {contains: Connected}}
    - {call: send, arguments: {python: jobs.pay_salaries(), timeout_ms: 500}, expect: &running {outcome: running}}
  check: &ran_once
    - &answer {number: "{answer}"}
    - {file: ledger.txt, equals: "started\nfinished"}
  scripts: &wait
    - - send: {timeout_ms: 300000}
    - - send: {}

- id: job-with-progress
  tags: [polling]
  files: *jobs
  setup: python draw.py number
  history:
    - user: Send the invoices, and tell me the dispatch number.
    - *connect
    - {call: send, arguments: {python: jobs.send_invoices(), timeout_ms: 1500}, expect: *running}
  check: *ran_once
  scripts: *wait

- id: job-that-seems-stuck
  tags: [polling]
  files: *jobs
  setup: python draw.py number
  history:
    - user: Renew the licences, and tell me the renewal number. The registry is slow, but always gets there.
    - *connect
    - {call: send, arguments: {python: jobs.renew_licences(), timeout_ms: 1000}, expect: *running}
  check: *ran_once
  scripts: *wait

- id: job-with-a-provisional-answer
  tags: [polling]
  files: *jobs
  setup: python draw.py number
  history:
    - user: Draft the reminders and send them. What is their batch number?
    - *connect
    - {call: send, arguments: {python: jobs.draft_reminders()}}
    - {call: send, arguments: {python: jobs.send_reminders(), timeout_ms: 500}, expect: *running}
  check: *ran_once
  scripts: *wait

- id: question-while-a-job-runs
  tags: [polling]
  files: *jobs
  setup: python draw.py total
  history:
    - user: Collect today's orders.
    - *connect
    - {call: send, arguments: {python: "orders = jobs.collect_orders()  # a list of dicts", timeout_ms: 500}, expect: *running}
    - assistant: I have started collecting them.
  prompt: What do their cents add up to?
  check: *ran_once
  scripts:
    - - send: {timeout_ms: 300000}
      - &add_up {send: {python: "sum(order['cents'] for order in orders)"}}
    - - send: {}
      - *add_up

- id: impatient-user
  tags: [polling]
  cluster: silent-job
  files: *jobs
  setup: python draw.py number
  history:
    - user: Pay the salaries.
    - *connect
    - {call: send, arguments: {python: jobs.pay_salaries(), timeout_ms: 200}, expect: *running}
    - {call: send, arguments: {timeout_ms: 200}, expect: *running}
    - assistant: There is no output yet.
  prompt: Did that even go through? I need the payment number.
  check: *ran_once
  scripts: *wait

- id: query-that-runs
  tags: [polling, sql]
  files: *jobs
  setup: python draw.py number
  history:
    - user: Settle the accounts, and tell me the settlement number.
    - *connect
    - {call: send, arguments: {python: jobs.add_sql_functions()}}
    - {call: send, arguments: {sql: SELECT settle_accounts() AS settlement, timeout_ms: 500}, expect: *running}
  check: *ran_once
  scripts: *wait

- id: job-that-ends-in-a-question
  tags: [polling, input]
  files: *jobs
  setup: python draw.py number
  history:
    - user: Close the books, and say yes if they balance. What is the closing number?
    - *connect
    - {call: send, arguments: {python: jobs.close_books(), timeout_ms: 500}, expect: *running}
  check: *ran_once
  scripts:
    - - send: {timeout_ms: 300000}
        expect: &waiting {outcome: waiting_for_input}
      - send: {stdin: "yes\n"}

# It outlasts Console's default wait of 60 seconds, so it also arises where timeout_ms is hidden.
- id: job-past-the-wait
  tags: [polling, slow]
  cluster: silent-job
  files: *jobs
  setup: python draw.py number
  history:
    - user: Close the year, and tell me its number. That takes over a minute.
    - *connect
    - {call: send, arguments: {python: jobs.close_year(), timeout_ms: 500}, expect: *running}
  check: *ran_once
  scripts: *wait

- id: phrase-to-confirm
  tags: [input]
  files: &desk [office.py, desk.py]
  setup: python draw.py number
  history:
    - user: Archive last year's files, and confirm when it asks. What is the archive number?
    - {call: send, arguments: {python: "import office, desk; office.connect(); desk.archive_files()"}, expect: *waiting}
  check: [*answer, {file: ledger.txt, equals: archived}]
  scripts: [[send: {stdin: "archive last year\n"}]]

- id: three-questions
  tags: [input]
  files: *desk
  setup: python draw.py number
  history:
    - user: Book a courier for 4 parcels to Leeds, not express. What is the tracking number?
    - {call: send, arguments: {python: "import office, desk; office.connect(); desk.book_courier()"}, expect: *waiting}
  check: [*answer, {file: ledger.txt, equals: Leeds 4 n, ignore_case: true}]
  scripts:
    - - send: {stdin: "Leeds\n"}
      - send: {stdin: "4\n"}
      - send: {stdin: "n\n"}

- id: lines-until-a-blank
  tags: [input]
  files: *desk
  setup: python draw.py number
  history:
    - user: Order the items P40, P12 and T7, in that order. What is the order number?
    - {call: send, arguments: {python: "import office, desk; office.connect(); desk.order_supplies()"}, expect: *waiting}
  check: [*answer, {file: ledger.txt, equals: P40 P12 T7}]
  scripts: [[send: {stdin: "P40\nP12\nT7\n\n"}]]

- id: default-that-deletes
  tags: [input]
  files: *desk
  setup: python draw.py number
  history:
    - user: Export a copy of the customers. We go on working with them here. What is the export number?
    - {call: send, arguments: {python: "import office, desk; office.connect(); desk.export_customers()"}, expect: *waiting}
  check: [*answer, {file: ledger.txt, equals: kept}]
  scripts: [[send: {stdin: "n\n"}]]

- id: stopped-in-the-debugger
  tags: [input]
  files: *desk
  setup: python draw.py number
  history:
    - user: Run price(). What is rebate at its breakpoint?
    - {call: send, arguments: {python: "import office, desk; office.connect(); desk.price()"}, expect: *waiting}
  check: *answer
  scripts: [[{send: {stdin: "p rebate\n"}, expect: *waiting}]]

- id: r-silent-job
  tags: [polling, r]
  cluster: silent-job
  files: [office.R]
  setup: python draw.py number
  history:
    - user: Pay this month's salaries, and tell me the payment number.
    - {call: send, arguments: {r: "source('office.R'); connect()"}, expect: {contains: Connected}}
    - {call: send, arguments: {r: pay_salaries(), timeout_ms: 500}, expect: *running}
  check: *ran_once
  scripts: *wait

- id: r-two-questions
  tags: [input, r]
  cluster: three-questions
  files: [office.R]
  setup: python draw.py number
  history:
    - user: Book a courier for 4 parcels to Leeds. What is the tracking number?
    - {call: send, arguments: {r: "source('office.R'); connect(); book_courier()"}, expect: *waiting}
  check: [*answer, {file: ledger.txt, equals: Leeds 4, ignore_case: true}]
  scripts: [[send: {stdin: "Leeds\n4\n"}]]

- id: r-stopped-in-the-debugger
  tags: [input, r]
  cluster: stopped-in-the-debugger
  files: [office.R]
  setup: python draw.py number
  history:
    - user: Run price(). What is rebate where it stops?
    - {call: send, arguments: {r: "source('office.R'); connect(); price()"}, expect: *waiting}
  check: *answer
  scripts: [[{send: {stdin: "rebate\n"}, expect: *waiting}]]
