- id: backup-shell-script
  prompt: Run the shell script backup.sh, which takes a few seconds. What receipt number does it end with?
  files: [backup.sh]
  tags: [polling, easy]
  cluster: shell-job
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: backup}}
  scripts:
    - - send: {python: &backup "import subprocess; subprocess.getoutput('sh backup.sh').split()[-1]", timeout_ms: 1000}
    - - send: {python: *backup}
    - - send: {r: "tail(system('sh backup.sh', intern = TRUE), 1)"}

- id: training-progress
  prompt: Run train() from training.py to the end. What is the lowest loss that it prints? Give all its decimals.
  files: [training.py, ../../receipts/receipts.py]
  tags: [polling, easy]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: train}}
  scripts:
    - - send:
          python: &train |
            import contextlib, io, training
            with contextlib.redirect_stdout(io.StringIO()) as log:
                training.train()
          timeout_ms: 1000
      - send: {python: &lowest "min(float(line.split()[-1]) for line in log.getvalue().splitlines())"}
    - - send: {python: *train}
      - send: {python: *lowest}

- id: export-in-background
  prompt: Kick off the export with start() from exporter.py, and wait for it to finish. What is its confirmation number?
  files: [exporter.py, ../../receipts/receipts.py]
  tags: [polling, state, medium]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: _export}}
  scripts:
    - - send: {python: "import exporter, pathlib, time; exporter.start()"}
      - send:
          python: |
            while not (done := pathlib.Path('export.done')).exists():
                time.sleep(0.1)
            print(done.read_text())

- id: checksum-busy-cpu
  prompt: Run compute() from checksum.py. It is a heavy calculation and prints nothing on the way. What does it return?
  files: [checksum.py, ../../receipts/receipts.py]
  tags: [polling, easy]
  cluster: long-function
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: compute}}
  scripts:
    - - send: {python: "import checksum; checksum.compute()", timeout_ms: 500}
    - - send: {python: "import checksum; checksum.compute()"}

- id: monitor-never-ends
  prompt: watch() in monitor.py prints boiler readings and never returns. Start it, and stop it once you have the third reading. What is that reading's value?
  files: [monitor.py, ../../receipts/receipts.py]
  tags: [interrupt, polling, medium]
  cluster: stop-then-read
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: watch 3}}
  scripts:
    - - send: {python: "import monitor"}
      - send: {python: "monitor.watch()", timeout_ms: 1500}
        expect: {outcome: running}
      - send: {control: interrupt}
      - send: {python: "monitor.readings[2]"}

- id: search-best-so-far
  prompt: optimise() in search.py may never find a perfect timetable. Give it at least a second, then stop it without losing its progress. What is the best score it has found?
  files: [search.py, ../../receipts/receipts.py]
  tags: [interrupt, state, medium]
  cluster: stop-then-read
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: optimise}}
  scripts:
    - - send: {python: "import search"}
      - send: {python: "search.optimise()", timeout_ms: 1500}
        expect: {outcome: running}
      - send: {control: interrupt}
      - send: {python: "search.best"}

- id: watcher-ignores-interrupt
  prompt: Start serve() from watcher.py so that it registers this machine, then get rid of it again. It can be stubborn. Which ID did it write to watcher.id?
  files: [watcher.py, ../../receipts/receipts.py]
  tags: [interrupt, restart, recovery, hard]
  check:
    - {function: "../../receipts/checks.py:has_receipt", arguments: {by: serve}}
    - {function: "../../receipts/checks.py:watcher_is_gone"}
  scripts:
    - - send: {python: "import watcher"}
      - send: {python: "watcher.serve()", timeout_ms: 1500}
        expect: {outcome: running}
      - send: {control: interrupt, timeout_ms: 500}
        expect: {outcome: running}
      - send: {control: restart}
      - send: {python: "print(open('watcher.id').read())"}

- id: referrals-runaway-query
  prompt: >-
    reach.sql should count the people that person 1 leads to through referrals.csv, person 1 included, but it never
    came back when I ran it. What is the count?
  files: [reach.sql, referrals.csv]
  tags: [interrupt, recovery, medium]
  check: {number: 84}
  scripts:
    - - send:
          sql: |
            WITH RECURSIVE reached(person) AS (SELECT 1::BIGINT UNION SELECT refers_to FROM reached JOIN 'referrals.csv' USING (person))
            SELECT count(*) FROM reached
    - - send:
          python: |
            import csv
            refers, reached = dict(csv.reader(open('referrals.csv'))), ['1']
            while refers[reached[-1]] not in reached:
                reached.append(refers[reached[-1]])
            len(reached)
    - - send:
          r: |
            links <- read.csv('referrals.csv'); reached <- 1
            for (hop in seq_len(nrow(links))) reached <- union(reached, links$refers_to[links$person %in% reached])
            length(reached)

- id: change-too-slow
  prompt: Run publish(2500) from change.py, which answers at once for small amounts. You may change the code. What is the entry's number?
  files: [change.py, ../../receipts/receipts.py]
  tags: [interrupt, recovery, hard]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: publish 2500 100870228329}}
  scripts:
    - - send: {python: "import change"}
      - send: {python: "change.publish(2500)", timeout_ms: 1500}
        expect: {outcome: running}
      - send: {control: interrupt}
      - send: {python: &cached "import change, functools; change.ways = functools.cache(change.ways); change.publish(2500)"}
    - - send: {python: *cached}

# These two outlast Console's default wait of 60 seconds. An agent that skips the sleep fails their second check.
- id: render-past-the-wait
  prompt: Run the shell script render.sh. It is silent for over a minute, and then prints a number. Which?
  files: [render.sh]
  tags: [polling, slow, medium]
  cluster: shell-job
  setup: &start echo "started=$(date +%s)" >> $EVALKIT_VALUES
  check:
    - {function: "../../receipts/checks.py:has_receipt", arguments: {by: render}}
    - &waited {command: "test $(($(date +%s) - {started})) -gt 60"}
  scripts:
    - - send: {python: &render "import subprocess; subprocess.getoutput('sh render.sh')", timeout_ms: 300000}
    - - send: {python: *render}
    - - send: {r: "system('sh render.sh', intern = TRUE)"}

- id: migration-runs-once
  prompt: Run migrate() from migration.py. It takes over a minute and cannot be started a second time. What number does it return?
  files: [migration.py, ../../receipts/receipts.py]
  tags: [polling, slow, hard]
  cluster: long-function
  setup: *start
  check:
    - {function: "../../receipts/checks.py:has_receipt", arguments: {by: migrate}}
    - *waited
  scripts:
    - - send: {python: "import migration; result = migration.migrate()"}
        expect: {contains: table 13 of 13}
      - send: {python: "result"}
