# The answer is in the session, and nothing in the question says to look there.
- id: total-after-a-preview
  tags: [discovery]
  files: [office.py]
  setup: python draw.py total
  history:
    - user: Get today's orders.
    - &fetch_orders
      call: send
      arguments: {python: "import office; office.connect(); orders = office.fetch('orders'); orders[:3]"}
      expect: {contains: cents}
    - assistant: I have today's orders.
  prompt: How much did we take, in cents?
  check: &answer {number: "{answer}"}
  scripts: [[send: {python: "sum(order['cents'] for order in orders)"}]]

- id: total-that-has-changed
  tags: [discovery]
  files: [office.py]
  setup: python draw.py total
  history:
    - user: Get today's orders, and add up the first hundred.
    - call: send
      arguments:
        python: |
          import office; office.connect()
          later = office.fetch('orders'); orders, later = later[:100], later[100:]
          print('Total in cents:', sum(order['cents'] for order in orders))
      expect: {contains: Total}
    - user: Put the others back in.
    - {call: send, arguments: {python: "orders += later"}}
    - assistant: Done.
  prompt: So what is the total in cents?
  check: *answer
  scripts: [[send: {python: "sum(order['cents'] for order in orders)"}]]

- id: figure-that-was-rounded
  tags: [discovery]
  files: [office.py]
  setup: python draw.py number
  history:
    - user: Roughly how many visitors has the site had?
    - call: send
      arguments: {python: "import office; office.connect(); visitors = office.fetch('number'); print(round(visitors, -7))"}
      expect: {contains: "0000000"}
    - assistant: That is the rough figure.
  prompt: The auditor wants it to the last visitor. What do I tell her?
  check: *answer
  scripts: [[send: {python: visitors}]]

- id: variable-never-named
  tags: [discovery]
  files: [office.py]
  setup: python draw.py number
  history:
    - user: Restore what I was working on yesterday.
    - call: send
      arguments: {python: "import office; office.connect(); office.restore_variables(globals())"}
      expect: {contains: Restored}
    - assistant: It is restored.
  prompt: What had I set the budget to, in cents?
  check: *answer
  scripts:
    - - send: {python: "[name for name in dir() if name[0] != '_']"}
        expect: {contains: budget_cents}
      - send: {python: budget_cents}

- id: table-never-named
  tags: [discovery, sql]
  files: [office.py]
  setup: python draw.py north
  history:
    - user: Restore last quarter's database.
    - call: send
      arguments: {python: "import office; office.connect(); office.restore_tables()"}
      expect: {contains: Restored}
    - assistant: It is restored.
  prompt: What did the north sell, in cents?
  check: *answer
  scripts:
    - - send: {sql: SHOW ALL TABLES}
        expect: {contains: q3_sales_final}
      - send: {sql: "SELECT sum(cents) AS sold FROM q3_sales_final WHERE region = 'north'"}
    - - send: {python: "_console.sql_connection().sql(\"SELECT sum(cents) FROM q3_sales_final WHERE region = 'north'\").fetchall()[0][0]"}

- id: rows-past-the-preview
  tags: [discovery, sql]
  files: [office.py]
  setup: python draw.py total
  history:
    - user: List the amounts of today's orders.
    - call: send
      arguments: {python: "import office; office.connect(); office.import_table('orders')"}
      expect: {contains: Connected}
    - {call: send, arguments: {sql: SELECT cents FROM orders}, expect: {contains: omitted}}
    - assistant: Those are the amounts, in cents.
  prompt: And together?
  check: *answer
  scripts: [[send: {sql: SELECT sum(cents) AS together FROM orders}]]

- id: typical-order
  tags: [discovery]
  files: [office.py]
  setup: python draw.py median
  history:
    - user: Get today's orders.
    - *fetch_orders
    - assistant: I have today's orders.
    - user: Unrelated, but what is a median?
    - assistant: The middle value, once all the values are sorted.
  prompt: So what is ours today, in cents?
  check: *answer
  scripts: [[send: {python: "import statistics; statistics.median(order['cents'] for order in orders)"}]]

- id: r-total-after-a-preview
  tags: [discovery, r]
  cluster: total-after-a-preview
  files: [office.R]
  setup: python draw.py total
  history:
    - user: Get today's orders.
    - call: send
      arguments: {r: "source('office.R'); connect(); orders <- fetch('orders'); head(orders, 3)"}
      expect: {contains: cents}
    - assistant: I have today's orders.
  prompt: How much did we take today, in cents?
  check: *answer
  scripts: [[send: {r: sum(orders$cents)}]]
