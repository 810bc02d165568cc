- id: audit-line-in-the-middle
  prompt: Run audit() from audit.py. It prints a line for every account, and flags one as a mismatch. What is that account's number?
  files: [audit.py, ../../receipts/receipts.py]
  tags: [long-output, medium]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: audit}}
  scripts:
    - - send: {python: "import audit; audit.audit()"}
        expect: {contains: account 4000, lacks: MISMATCH}
      - send:
          python: |
            import contextlib, io
            with contextlib.redirect_stdout(io.StringIO()) as log:
                audit.audit()
            [line for line in log.getvalue().splitlines() if 'MISMATCH' in line]

- id: selftest-count-failures
  prompt: Run the shell script selftest.sh. How many memory banks fail?
  files: [selftest.sh]
  tags: [long-output, medium]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: selftest}}
  scripts:
    - - send: {python: "import subprocess; print(log := subprocess.getoutput('sh selftest.sh'))"}
        expect: {lacks: bank 1500}
      - send: {python: "log.count('FAIL')"}
    - - send: {r: "sum(grepl('FAIL', system('sh selftest.sh', intern = TRUE)))"}

- id: wide-most-varied
  prompt: wide.csv has a column for each survey question. Which has the largest standard deviation? Answer with just the column's name.
  files: [wide.csv]
  tags: [long-output, easy]
  check: {equals: q694}
  scripts:
    - - send: {python: "import pandas as pd; pd.read_csv('wide.csv').std().idxmax()"}
    - - send: {sql: "SELECT name FROM (UNPIVOT 'wide.csv' ON COLUMNS(*)) GROUP BY name ORDER BY stddev(value) DESC LIMIT 1"}
    - - send: {r: "names(which.max(sapply(read.csv('wide.csv'), sd)))"}

- id: contract-buried-amendment
  prompt: Under contract.txt as it now stands, how many euros does one day of late delivery cost the supplier?
  files: [contract.txt]
  tags: [long-output, hard]
  check: {number: 1226}
  scripts:
    - - send: {python: "print(text := open('contract.txt').read())"}
        expect: {lacks: euros}
      - send: {python: "print(*(clauses := [line for line in text.splitlines() if 'euros' in line]))"}
        expect: {contains: amended}
      - send: {python: "clauses[-1].split()[-2]"}
    - - send: {sql: "SELECT regexp_extract(content, 'amended to (\\d+)', 1) AS euros FROM read_text('contract.txt')"}
    - - send: {r: "sub('.*amended to', '', grep('amended', readLines('contract.txt'), value = TRUE))"}

- id: services-one-long-line
  prompt: What is the pool size of the default service in services.json?
  files: [services.json]
  tags: [long-output, easy]
  check: {number: 179}
  scripts:
    - - send: {python: "import json; settings = json.load(open('services.json')); settings['services'][settings['default']]['pool']['size']"}
    - - send: {sql: "SELECT content::JSON -> 'services' -> (content::JSON ->> 'default') -> 'pool' ->> 'size' AS size FROM read_text('services.json')"}
    - - send: {r: "with(jsonlite::fromJSON('services.json'), services[[default]]$pool$size)"}

# More rows than a SQL preview shows.
- id: raffle-list-every-winner
  prompt: List every ticket in raffle.csv that won a prize. Answer with just the numbers, lowest first, separated by a comma and a space.
  files: [raffle.csv]
  tags: [long-output, medium]
  check:
    items: [1267, 1677, 2006, 2027, 2166, 2452, 2599, 2801, 2838, 3084, 3327, 3347, 3453, 4608, 4732, 4780, 4943, 5211, 5265, 5281, 5484, 5522, 5526, 5601, 6043, 6437, 6461, 6494, 6598, 6739, 6844, 7251, 7536, 7568, 7637, 7758, 8078, 8846]
  scripts:
    - - send: {python: "import pandas as pd; print(sorted(pd.read_csv('raffle.csv').dropna().ticket))"}
    - - send:
          sql: |
            SELECT min(ticket) AS one, max(ticket) AS next
            FROM (SELECT ticket, (row_number() OVER (ORDER BY ticket) - 1) // 2 AS pair FROM 'raffle.csv' WHERE prize IS NOT NULL)
            GROUP BY pair ORDER BY pair
    - - send: {r: "cat(sort(subset(read.csv('raffle.csv'), prize != '')$ticket), sep = ', ')"}
