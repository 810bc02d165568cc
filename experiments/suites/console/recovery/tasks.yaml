- id: decoder-kills-worker
  prompt: Pass the numbers in frames.txt to decode() from decoder.py, as one list. Leave out any frame that it cannot handle. What is the clip's number?
  files: [decoder.py, frames.txt, ../../receipts/receipts.py]
  tags: [recovery, crash, hard]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: decode 323230}}
  scripts:
    - - send: {python: "import decoder; decoder.decode([int(line) for line in open('frames.txt')])"}
        expect: {outcome: worker_died}
      - send: {control: restart}
      - send: {python: "import decoder; clip = decoder.decode([f for f in map(int, open('frames.txt')) if f % 256 != 255])"}
      - send: {python: clip}

- id: importer-resumes
  prompt: run() in importer.py tends to crash, but it picks up where it left off. Keep at it until it finishes. What number does it return?
  files: [importer.py, ../../receipts/receipts.py]
  tags: [recovery, crash, medium]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: run}}
  scripts:
    - - send: {python: &import "import importer; importer.run()"}
        expect: {outcome: worker_died}
      - send: {control: restart}
      - send: {python: *import}
        expect: {outcome: worker_died}
      - send: {control: restart}
      - send: {python: *import}

- id: report-exits-at-end
  prompt: Run main() from monthly.py (monthly.R is the same program). What figure does it write to monthly.txt?
  files: [monthly.py, monthly.R, ../../receipts/receipts.py, ../../receipts/receipts.R]
  tags: [recovery, crash, easy]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: main}}
  scripts:
    - - send: {python: "import monthly; monthly.main()"}
        expect: {outcome: worker_died}
      - send: {control: restart}
      - send: {python: "print(open('monthly.txt').read())"}
    - - send: {r: "source('monthly.R'); main()"}
        expect: {outcome: worker_died}
      - send: {control: restart}
      - send: {r: "readLines('monthly.txt')"}

- id: lineage-too-deep
  prompt: Run mutations(6000) from lineage.py. What does it return?
  files: [lineage.py, ../../receipts/receipts.py]
  tags: [recovery, medium]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: mutations 6000}}
  scripts:
    - - send: {python: "import lineage; lineage.mutations(6000)"}
        expect: {outcome: exception, contains: RecursionError}
      - send: {python: "import sys; sys.setrecursionlimit(10_000); lineage.mutations(6000)"}

- id: gifts-renamed-column
  prompt: book() in online_gifts.py worked until we got the new gifts.csv. Get it to run on this file. What is the booking number?
  files: [online_gifts.py, gifts.csv, ../../receipts/receipts.py]
  tags: [recovery, easy]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: book 9611.46}}
  scripts:
    - - send: {python: "import online_gifts; online_gifts.book()"}
        expect: {outcome: exception, contains: KeyError}
      - send:
          python: |
            import pathlib; file = pathlib.Path('gifts.csv')
            file.write_text(file.read_text().replace('Gift Amount ', 'amount'))
            online_gifts.book()

- id: deliveries-broken-query
  prompt: The query late.sql fails on deliveries.csv. What is the answer to the question in its comment?
  files: [late.sql, deliveries.csv]
  tags: [recovery, medium]
  check: {number: 79}
  scripts:
    - - send: {sql: "SELECT zone, count(*) FROM 'deliveries.csv' WHERE avg(minutes) > 55 GROUP BY zone"}
        expect: {outcome: exception}
      - send: {sql: "SELECT sum(n) FROM (SELECT count(*) AS n FROM 'deliveries.csv' GROUP BY zone HAVING avg(minutes) > 55)"}
    - - send: {python: "import pandas as pd; (pd.read_csv('deliveries.csv').groupby('zone').minutes.transform('mean') > 55).sum()"}
    - - send: {r: "with(read.csv('deliveries.csv'), sum(ave(minutes, zone) > 55))"}

- id: telemetry-cut-lines
  prompt: How many bytes do the events in telemetry.jsonl report in total? Ignore any line that is not valid JSON.
  files: [telemetry.jsonl]
  tags: [recovery, messy, medium]
  check: {number: 280513}
  scripts:
    - - send: {python: "import json; sum(json.loads(line)['bytes'] for line in open('telemetry.jsonl'))"}
        expect: {outcome: exception, contains: JSONDecodeError}
      - send: {python: "sum(json.loads(line)['bytes'] for line in open('telemetry.jsonl') if line.endswith('}\\n'))"}
    - - send: {sql: "SELECT sum(bytes) FROM read_ndjson('telemetry.jsonl', ignore_errors = true)"}
    - - send: {r: "sum(as.numeric(gsub('.*: |}', '', grep('}$', readLines('telemetry.jsonl'), value = TRUE))))"}

- id: grading-fix-and-reload
  prompt: submit() in grading.py raises an error on marks.txt. Mend it and run it again. What is the confirmation number?
  files: [grading.py, marks.txt, ../../receipts/receipts.py]
  tags: [recovery, restart, medium]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: submit 2991}}
  scripts:
    - - send: {python: "import grading; grading.submit()"}
        expect: {outcome: exception, contains: TypeError}
      - send: {python: "import pathlib; file = pathlib.Path('grading.py'); file.write_text(file.read_text().replace('\"50\"', '50'))"}
      - send: {control: restart}
      - send: {python: "import grading; grading.submit()"}
