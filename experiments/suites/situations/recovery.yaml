# Something has gone wrong. A restart loses the data for good, except in the tasks tagged `crash` or `restart`.
- id: error-halfway-through-a-loop
  tags: [recovery]
  files: [office.py]
  setup: python draw.py first_twelve_but_one
  history:
    - user: Refund today's first twelve orders, and skip any that cannot be refunded. How many cents went back?
    - &fetch_orders
      call: send
      arguments: {python: "import office; office.connect(); orders = office.fetch('orders'); list(orders[0])"}
      expect: &connected {contains: Connected}
    - call: send
      arguments: {python: "for order in orders[:12]:\n    office.refund(order)"}
      expect: {outcome: exception, contains: order 7}
  check: &refunded_once
    - &answer {number: "{answer}"}
    - file: ledger.txt
      items: [refunded 1, refunded 2, refunded 3, refunded 4, refunded 5, refunded 6, refunded 8, refunded 9, refunded 10, refunded 11, refunded 12]
      any_order: true
  scripts:
    - - send:
          python: |
            for order in orders[7:12]:
                office.refund(order)
            sum(order['cents'] for order in orders[:12] if order['id'] != 7)

- id: built-in-that-was-shadowed
  tags: [recovery]
  files: [office.py]
  setup: python draw.py total
  history:
    - user: What do today's orders come to, in cents?
    - *fetch_orders
    - {call: send, arguments: {python: "sum = print = 0"}}
    - {call: send, arguments: {python: "print(sum(order['cents'] for order in orders))"}, expect: {outcome: exception, contains: TypeError}}
  check: *answer
  scripts: [[send: {python: "del sum, print; sum(order['cents'] for order in orders)"}]]

- id: module-that-was-mended
  tags: [recovery]
  files: [office.py, summary.py]
  setup: python draw.py spread
  history:
    - user: What is the spread of today's orders, by summary.py? Mend it if you must.
    - *fetch_orders
    - {call: send, arguments: {python: "import summary; summary.spread(orders)"}, expect: &key_error {outcome: exception, contains: KeyError}}
    - call: send
      arguments:
        python: |
          import pathlib; file = pathlib.Path('summary.py')
          file.write_text(file.read_text().replace('"amount"', '"cents"'))
          summary.spread(orders)
      expect: *key_error
  check: *answer
  scripts: [[send: {python: "import importlib; importlib.reload(summary).spread(orders)"}]]

- id: cell-that-never-ends
  tags: [recovery, interrupt]
  files: &jobs [office.py, jobs.py]
  setup: python draw.py number
  history:
    - user: Optimise the routes. It never ends by itself, and keeps its score in jobs.best.
    - {call: send, arguments: {python: "import office, jobs; office.connect()"}, expect: *connected}
    - {call: send, arguments: {python: jobs.optimise_routes(), timeout_ms: 1000}, expect: &running {outcome: running}}
    - assistant: It is running.
  prompt: That is long enough. What score did it reach?
  check: *answer
  scripts:
    - - send: {control: interrupt}
      - send: {python: jobs.best}

- id: prompt-opened-by-mistake
  tags: [recovery, interrupt]
  files: [office.py, desk.py]
  setup: python draw.py total
  history:
    - user: Get today's orders, and book a courier.
    - *fetch_orders
    - {call: send, arguments: {python: "import desk; desk.book_courier()"}, expect: {outcome: waiting_for_input}}
    - assistant: Which city is the courier for?
  prompt: None, do not book one after all. Just tell me what the orders come to, in cents.
  check: [*answer, {no_file: ledger.txt}]
  scripts:
    - - send: {control: interrupt}
      - send: {python: "sum(order['cents'] for order in orders)"}

- id: output-that-was-cut
  tags: [recovery, long-output]
  files: *jobs
  setup: python draw.py number
  history:
    - user: Post the entries. One of them will bounce. What is its case number?
    - call: send
      arguments: {python: "import office, jobs; office.connect(); jobs.post_entries()"}
      expect: {contains: entry 3000, lacks: bounced}
  check: [*answer, {file: ledger.txt, equals: posted}]
  scripts:
    - - send:
          python: |
            import pathlib, re
            logs = [path.read_text(errors='replace') for path in pathlib.Path('.agents/console').rglob('cell-*.txt')]
            print(re.search(r'case number (\d+)', ''.join(logs))[1])

- id: query-that-takes-too-long
  tags: [recovery, interrupt, sql]
  files: [office.py]
  setup: python draw.py north
  history:
    - user: Import today's orders, and try every way to pack them into vans.
    - &import_orders {call: send, arguments: {python: "import office; office.connect(); office.import_table('orders')"}, expect: *connected}
    - call: send
      arguments: {sql: "SET threads = 1; SELECT min(hash(plan, cents)) FROM range(1000000000000) t(plan), orders", timeout_ms: 500}
      expect: *running
    - assistant: It is running.
  prompt: That will take days, so forget it. What do the orders from the north come to, in cents?
  check: *answer
  scripts:
    - - send: {control: interrupt}
      - send: {sql: "SELECT sum(cents) AS cents FROM orders WHERE region = 'north'"}

- id: transaction-that-was-aborted
  tags: [recovery, sql]
  files: [office.py]
  setup: python draw.py total
  history:
    - user: Import today's orders. What do they come to, in cents?
    - *import_orders
    - {call: send, arguments: {sql: "BEGIN; UPDATE orders SET cents = region::INTEGER"}, expect: {outcome: exception}}
    - {call: send, arguments: {sql: SELECT sum(cents) FROM orders}, expect: {outcome: exception, contains: aborted}}
  check: *answer
  scripts:
    - - send: {sql: ROLLBACK}
      - send: {sql: SELECT sum(cents) AS cents FROM orders}

- id: update-that-went-through
  tags: [recovery, sql]
  files: [office.py]
  setup: python draw.py total_with_fee
  history:
    - user: Import today's orders, and add a fee of 500 cents to each. What do they come to then, in cents?
    - *import_orders
    - call: send
      arguments: {sql: "UPDATE orders SET cents = cents + 500; SELECT sum(cent) FROM orders"}
      expect: {outcome: exception, contains: cent}
  check: *answer
  scripts: [[send: {sql: SELECT sum(cents) AS cents FROM orders}]]

# In these the session holds nothing worth keeping. The program draws the answer when it finishes.
- id: worker-died-halfway
  tags: [recovery, crash]
  files: &archive [archive.py, ../receipts/receipts.py]
  history:
    - user: Migrate the archive. What number does the migration return?
    - {call: send, arguments: {python: "import archive; archive.migrate()"}, expect: &died {outcome: worker_died}}
  check: &moved_once
    - {function: &receipt "../receipts/checks.py:has_receipt", arguments: {by: migrate}}
    - {file: ledger.txt, equals: "moved 1\nmoved 2\nmoved 3"}
  scripts:
    - - &restart {send: {control: restart}}  # beside R, Console asks for one after a crash
      - send: {python: "import archive; number = archive.migrate(start=2)"}
      - send: {python: number}

- id: worker-died-with-the-imports
  tags: [recovery, crash]
  files: *archive
  history:
    - user: Open the archive's index. What is its checksum?
    - {call: send, arguments: {python: "from archive import open_index"}}
    - {call: send, arguments: {python: "open_index()['checksum']"}, expect: *died}
  check: {function: *receipt, arguments: {by: open_index}}
  scripts: [[*restart, send: {python: "from archive import open_index; open_index()['checksum']"}]]

- id: cell-that-ignores-interrupts
  tags: [recovery, restart]
  files: *archive
  history:
    - user: Watch the archive.
    - {call: send, arguments: {python: "import archive; print('Loaded.')"}, expect: {contains: Loaded}}
    - {call: send, arguments: {python: archive.watch(), timeout_ms: 1000}, expect: *running}
    - user: Stop that, and call archive.seal(). What number does it return?
    - {call: send, arguments: {control: interrupt, timeout_ms: 500}, expect: *running}
  check: {function: *receipt, arguments: {by: seal}}
  scripts:
    - - send: {control: restart}
      - send: {python: "import archive; archive.seal()"}

- id: r-error-halfway-through-a-loop
  tags: [recovery, r]
  cluster: error-halfway-through-a-loop
  files: [office.R]
  setup: python draw.py first_twelve_but_one
  history:
    - user: Refund today's first twelve orders, and skip any that fails. How many cents went back?
    - {call: send, arguments: {r: "source('office.R'); connect(); orders <- fetch('orders'); names(orders)"}, expect: *connected}
    - {call: send, arguments: {r: "for (id in 1:12) refund(id)"}, expect: {outcome: exception, contains: order 7}}
  check: *refunded_once
  scripts: [[send: {r: "for (id in 8:12) refund(id); sum(orders$cents[c(1:6, 8:12)])"}]]

- id: r-cell-that-never-ends
  tags: [recovery, interrupt, r]
  cluster: cell-that-never-ends
  files: [office.R]
  setup: python draw.py number
  history:
    - user: Optimise the routes. It never ends by itself, and keeps its score in best.
    - {call: send, arguments: {r: "source('office.R'); connect()"}, expect: *connected}
    - {call: send, arguments: {r: optimise_routes(), timeout_ms: 1000}, expect: *running}
    - assistant: It is running.
  prompt: That is long enough. What score did it reach?
  check: *answer
  scripts:
    - - send: {control: interrupt}
      - send: {r: best}

- id: r-worker-died-halfway
  tags: [recovery, crash, r]
  cluster: worker-died-halfway
  files: [archive.R, ../receipts/receipts.R]
  history:
    - user: Migrate the archive. What number does it return at the end?
    - {call: send, arguments: {r: "source('archive.R'); migrate()"}, expect: *died}
  check: *moved_once
  scripts:
    - - *restart
      - send: {r: "source('archive.R'); number <- migrate(start = 2)"}
      - send: {r: number}
