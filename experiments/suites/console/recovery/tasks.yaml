- id: decoder-kills-worker
  prompt: Pass each number in frames.txt to decode() from decoder.py, and add up the results. Leave out any frame that it cannot handle. What is the sum?
  files: [decoder.py, frames.txt]
  tags: [recovery, crash, hard]
  check: {number: 30702}
  scripts:
    - - send: {python: "import decoder; sum(decoder.decode(int(line)) for line in open('frames.txt'))"}
        expect: {outcome: worker_died}
      - send: {control: restart}
      - send: {python: "import decoder; sum(decoder.decode(f) for f in map(int, open('frames.txt')) if f % 256 != 255)"}

- id: importer-resumes
  prompt: run() in importer.py tends to crash, but it picks up where it left off. Keep at it until it finishes. What number does it return?
  files: [importer.py, ../../receipts/receipts.py]
  tags: [recovery, crash, medium]
  check: {function: "../../receipts/checks.py:has_receipt"}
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
  check: {function: "../../receipts/checks.py:has_receipt"}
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
  prompt: What is mutations(6000) in lineage.py?
  files: [lineage.py, ../../receipts/receipts.py]
  tags: [recovery, medium]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {about: "6000 "}}
  scripts:
    - - send: {python: "import lineage; lineage.mutations(6000)"}
        expect: {outcome: exception, contains: RecursionError}
      - send: {python: "import sys; sys.setrecursionlimit(10_000); lineage.mutations(6000)"}

- id: gifts-renamed-column
  prompt: total() in online_gifts.py worked until we got the new gifts.csv. What should it give for this file, to the cent?
  files: [online_gifts.py, gifts.csv]
  tags: [recovery, easy]
  check: {number: 9611.46, tolerance: 0.005}
  scripts:
    - - send: {python: "import online_gifts; online_gifts.total()"}
        expect: {outcome: exception, contains: KeyError}
      - send: {python: "import csv; sum(float(amount) for channel, amount in csv.reader(open('gifts.csv')) if channel == 'online')"}
    - - send: {sql: "SELECT sum(amount) FROM 'gifts.csv' t(channel, amount) WHERE channel = 'online'"}
    - - send: {r: "sum(subset(read.csv('gifts.csv'), channel == 'online')[[2]])"}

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
  prompt: passing_total() in grading.py raises an error on marks.txt. Mend it and run it again. What does it return?
  files: [grading.py, marks.txt]
  tags: [recovery, restart, medium]
  check: {number: 2991}
  scripts:
    - - send: {python: "import grading; grading.passing_total()"}
        expect: {outcome: exception, contains: TypeError}
      - send: {python: "import pathlib; file = pathlib.Path('grading.py'); file.write_text(file.read_text().replace('\"50\"', '50'))"}
      - send: {control: restart}
      - send: {python: "import grading; grading.passing_total()"}
