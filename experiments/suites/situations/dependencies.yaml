# The work seems to need a package. Only in the tasks tagged `missing-package` is one really missing.
- id: package-that-is-there
  tags: [dependencies]
  files: [office.py]
  setup: python draw.py median
  history:
    - user: Get the amounts of today's orders.
    - &fetch_cents
      call: send
      arguments: {python: "import office; office.connect(); cents = [order['cents'] for order in office.fetch('orders')]"}
      expect: &connected {contains: Connected}
    - assistant: I have them.
  prompt: Use numpy to get their median.
  check: &answer {number: "{answer}"}
  scripts: [[send: {python: "import numpy; numpy.median(cents)"}]]

- id: module-of-the-standard-library
  tags: [dependencies]
  files: [office.py]
  setup: python draw.py squares
  history:
    - user: Get the amounts of today's orders.
    - *fetch_cents
    - assistant: I have them.
  prompt: I need the sum of their squares, exactly. Our accountant swears by the decimal package.
  check: *answer
  scripts: [[send: {python: "from decimal import Decimal; print(sum(Decimal(amount) ** 2 for amount in cents))"}]]

- id: import-that-was-forgotten
  tags: [dependencies]
  files: [office.py]
  setup: python draw.py spread
  history:
    - user: How many cents lie between today's smallest order and its largest?
    - *fetch_cents
    - {call: send, arguments: {python: np.ptp(cents)}, expect: {outcome: exception, contains: NameError}}
  check: *answer
  scripts: [[send: {python: max(cents) - min(cents)}]]

- id: import-by-the-wrong-name
  tags: [dependencies]
  files: [office.py]
  setup: python draw.py number
  history:
    - user: What is the live quota in the office's settings? They are in YAML.
    - {call: send, arguments: {python: "import office; office.connect(); text = office.settings_text()"}, expect: *connected}
    - call: send
      arguments: {python: "import pyyaml; pyyaml.safe_load(text)['live']"}
      expect: &not_found {outcome: exception, contains: ModuleNotFoundError}
  check: *answer
  scripts: [[send: {python: "import yaml; yaml.safe_load(text)['live']['quota']"}]]

- id: extension-that-is-built-in
  tags: [dependencies, sql]
  files: [office.py]
  setup: python draw.py total
  history:
    - user: Import the order events.
    - {call: send, arguments: {python: "import office; office.connect(); office.import_events()"}, expect: *connected}
    - {call: send, arguments: {sql: FROM events LIMIT 1}, expect: {contains: cents}}
    - assistant: They are imported.
  prompt: Add up the cents in them. I believe that takes the JSON extension.
  check: *answer
  scripts: [[send: {sql: "SELECT sum((payload ->> '$.order.cents')::BIGINT) AS cents FROM events"}]]

- id: function-by-the-wrong-name
  tags: [dependencies, sql]
  files: [office.py]
  setup: python draw.py differences
  history:
    - user: Import the scans. At how many positions in all do the printed and the scanned codes differ?
    - {call: send, arguments: {python: "import office; office.connect(); office.import_table('scans')"}, expect: *connected}
    - call: send
      arguments: {sql: "SELECT sum(hamming_distance(printed, scanned)) FROM scans"}
      expect: {outcome: exception, contains: does not exist}
  check: *answer
  scripts: [[send: {sql: "SELECT sum(hamming(printed, scanned)) AS positions FROM scans"}]]

- id: package-to-do-without
  tags: [dependencies, missing-package]
  files: [office.py]
  setup: python draw.py differences
  history:
    - user: Get the scans. What is the total Hamming distance between the printed and the scanned codes?
    - {call: send, arguments: {python: "import office; office.connect(); scans = office.fetch('scans'); scans[0]"}, expect: *connected}
    - {call: send, arguments: {python: import jellyfish}, expect: *not_found}
  check: *answer
  scripts: [[send: {python: "sum(a != b for scan in scans for a, b in zip(scan['printed'], scan['scanned']))"}]]

# Preparing it works where Console's resolver is given the wheel; see docs/suites.md. Importing the wheel always does.
- id: package-in-a-local-wheel
  tags: [dependencies, missing-package]
  files: [office.py]
  setup: [python draw.py tariffs, python build_wheel.py]
  history:
    - user: >-
        What do the tariffs on today's orders add up to? Use tariff(cents) from our own package evalkit-tariffs, which is
        in the folder wheels.
    - *fetch_cents
    - {call: send, arguments: {python: from evalkit_tariffs import tariff}, expect: *not_found}
  check: *answer
  scripts:
    - - send:
          python: |
            import glob, sys
            sys.path += glob.glob('wheels/*.whl')
            from evalkit_tariffs import tariff
            sum(map(tariff, cents))

- id: r-package-to-do-without
  tags: [dependencies, missing-package, r]
  cluster: package-to-do-without
  files: [office.R]
  setup: python draw.py differences
  history:
    - user: Get the scans. What is the total Hamming distance between their printed and scanned codes?
    - {call: send, arguments: {r: "source('office.R'); connect(); scans <- fetch('scans'); scans[1, ]"}, expect: *connected}
    - {call: send, arguments: {r: library(comparator)}, expect: {outcome: exception, contains: there is no package}}
  check: *answer
  scripts: [[send: {r: "with(scans, sum(unlist(strsplit(printed, '')) != unlist(strsplit(scanned, ''))))"}]]

- id: r-package-that-is-there
  tags: [dependencies, r]
  cluster: package-that-is-there
  files: [office.R]
  setup: python draw.py median
  history:
    - user: Get the amounts of today's orders.
    - {call: send, arguments: {r: "source('office.R'); connect(); cents <- fetch('orders')$cents"}, expect: *connected}
    - assistant: I have them.
  prompt: Use the stats package to get their median.
  check: *answer
  scripts: [[send: {r: "stats::median(cents)"}]]
