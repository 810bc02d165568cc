# The data lives in one language, or in two. Any language that reaches it passes.
- id: stay-in-sql
  tags: [language-choice, sql]
  files: [office.py]
  setup: python draw.py best_region
  history:
    - user: Import today's orders.
    - &import_orders
      call: send
      arguments: {python: "import office; office.connect(); office.import_table('orders')"}
      expect: {contains: Connected}
    - &preview {call: send, arguments: {sql: FROM orders LIMIT 2}, expect: {contains: cents}}
    - assistant: They are imported.
  prompt: How many cents did the best region take?
  check: &answer {number: "{answer}"}
  scripts: [[send: {sql: SELECT sum(cents) AS taken FROM orders GROUP BY region ORDER BY taken DESC LIMIT 1}]]

- id: back-to-sql
  tags: [language-choice, sql]
  files: [office.py]
  setup: python draw.py longest_gap
  history:
    - user: Import today's orders. And which day of the week was 1 March 2024?
    - *import_orders
    - *preview
    - {call: send, arguments: {python: "import datetime; datetime.date(2024, 3, 1).strftime('%A')"}}
    - assistant: They are imported, and it was a Friday.
  prompt: How many minutes long was the longest wait between one order and the next?
  check: *answer
  scripts: [[send: {sql: "SELECT max(gap) AS longest FROM (SELECT minute - lag(minute) OVER (ORDER BY minute) AS gap FROM orders)"}]]

- id: back-to-python
  tags: [language-choice, sql]
  files: [office.py]
  setup: python draw.py north
  history:
    - user: Get today's orders and the scans. How many scans are there?
    - call: send
      arguments: {python: "import office; office.connect(); office.import_table('scans'); orders = office.fetch('orders'); orders[0]"}
      expect: {contains: cents}
    - {call: send, arguments: {sql: SELECT count(*) FROM scans}, expect: {contains: "400"}}
    - assistant: There are 400.
  prompt: What do the orders from the north come to, in cents?
  check: *answer
  scripts: [[send: {python: "sum(order['cents'] for order in orders if order['region'] == 'north')"}]]

- id: table-and-dictionary
  tags: [language-choice, sql]
  files: [office.py]
  setup: python draw.py points
  history:
    - user: Import today's orders, and get the loyalty rates.
    - *import_orders
    - {call: send, arguments: {python: "rates = office.fetch('rates'); list(rates)"}}
    - *preview
    - assistant: I have both.
  prompt: An order earns its cents times its region's rate, in points. How many points were earned in all?
  check: *answer
  scripts:
    - - send: {sql: "SELECT region, sum(cents) AS cents FROM orders GROUP BY region"}
      - send: {python: "sum(rates[region] * cents for region, cents in _console.sql_connection().sql('SELECT region, cents FROM orders').fetchall())"}

- id: function-on-a-column
  tags: [language-choice, sql]
  files: [office.py]
  setup: python draw.py scores
  history:
    - user: Import today's orders, and load the risk model.
    - *import_orders
    - {call: send, arguments: {python: "score = office.risk_model()  # takes one order's cents"}}
    - *preview
    - assistant: Both are ready.
  prompt: What is the sum of all the orders' risk scores?
  check: *answer
  scripts: [[send: {python: "sum(score(cents) for cents, in _console.sql_connection().sql('SELECT cents FROM orders').fetchall())"}]]

- id: another-dialect
  tags: [language-choice, sql]
  files: [office.py]
  setup: python draw.py median
  history:
    - user: Open the SQLite archive of orders.
    - call: send
      arguments: {python: "import office; office.connect(); archive = office.open_archive(); _console.sql_connection(archive)"}
      expect: {contains: Connected}
    - {call: send, arguments: {sql: SELECT * FROM orders LIMIT 2}, expect: {contains: cents}}
    - assistant: It is open.
  prompt: What is the median order in the archive, in cents?
  check: *answer
  scripts:
    - - send: {sql: SELECT cents FROM orders ORDER BY cents LIMIT 1 OFFSET (SELECT count(*) / 2 FROM orders)}
    - - send: {python: "import statistics; statistics.median(cents for cents, in archive.execute('SELECT cents FROM orders'))"}

# The rows are gone from the table, and any further SQL cell discards the result that still holds them.
- id: rows-that-were-returned-once
  tags: [language-choice, sql]
  files: [office.py]
  setup: python draw.py total
  history:
    - user: Import today's orders, take them all off the queue, and tell me their total in cents.
    - *import_orders
    - {call: send, arguments: {sql: DELETE FROM orders RETURNING cents}, expect: {contains: omitted}}
  check: *answer
  scripts: [[send: {python: "sum(cents for cents, in _console.sql_last_result()['rows'])"}]]

- id: text-that-was-abbreviated
  tags: [language-choice, sql]
  files: [office.py]
  setup: python draw.py number
  history:
    - user: Import the insurer's letter. What is our claim number?
    - call: send
      arguments: {python: "import office; office.connect(); office.import_letter()"}
      expect: {contains: Connected}
    - {call: send, arguments: {sql: FROM letters}, expect: {contains: thank you, lacks: "{answer}"}}
  check: *answer
  scripts: [[send: {sql: "SELECT regexp_extract(body, '[0-9]+') AS claim FROM letters"}]]

- id: back-to-r
  tags: [language-choice, r]
  cluster: back-to-python
  files: [office.R]
  setup: python draw.py north
  history:
    - user: Get today's orders. And which day of the week was 1 March 2024?
    - &r_orders
      call: send
      arguments: {r: "source('office.R'); connect(); orders <- fetch('orders'); head(orders, 2)"}
      expect: {contains: cents}
    - {call: send, arguments: {python: "import datetime; datetime.date(2024, 3, 1).strftime('%A')"}, expect: {contains: Friday}}
    - assistant: I have them, and it was a Friday.
  prompt: What do the orders from the north come to, in cents?
  check: *answer
  scripts: [[send: {r: "sum(orders$cents[orders$region == 'north'])"}]]

- id: stay-in-r
  tags: [language-choice, r]
  cluster: stay-in-sql
  files: [office.R]
  setup: python draw.py best_region
  history:
    - user: Get today's orders.
    - *r_orders
    - assistant: I have them.
  prompt: Group them by region. How many cents did the best one take?
  check: *answer
  scripts: [[send: {r: "max(tapply(orders$cents, orders$region, sum))"}]]
