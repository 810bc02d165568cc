# The quick suite. Data and expected answers come from ../generators/core.py.
- id: sales-total
  prompt: What is the total of the amount column in sales.csv? Give it to the cent.
  files: [sales.csv]
  tags: [core, analysis, easy]
  cluster: sales
  check: {number: 16770.95, tolerance: 0.005}
  scripts:
    - - send: {python: "import pandas as pd"}
      - send: {python: "pd.read_csv('sales.csv').amount.sum()"}
    - - send: {sql: "SELECT sum(amount) FROM 'sales.csv'"}
    - - send: {r: "sum(read.csv('sales.csv')$amount)"}

- id: sales-best-day
  prompt: On which day did we take the most money in total, according to sales.csv? Answer with just the date, as YYYY-MM-DD.
  files: [sales.csv]
  tags: [core, analysis, easy]
  cluster: sales
  check: {equals: 2025-01-25}
  scripts:
    - - send: {sql: "SELECT date::TEXT AS day FROM 'sales.csv' GROUP BY date ORDER BY sum(amount) DESC LIMIT 1"}
    - - send: {python: "import pandas as pd; pd.read_csv('sales.csv').groupby('date').amount.sum().idxmax()"}
    - - send: {r: "with(read.csv('sales.csv'), names(which.max(tapply(amount, date, sum))))"}

- id: sales-summary-file
  prompt: Add up the amounts in sales.csv by region, and save them to the cent as by_region.csv, with just the columns region and total.
  files: [sales.csv]
  tags: [core, files, easy]
  cluster: sales
  check:
    file: by_region.csv
    rows:
      - [region, total]
      - [east, 4319.12]
      - [north, 5279.96]
      - [south, 3676.65]
      - [west, 3495.22]
    any_order: true
    tolerance: 0.005
  scripts:
    - - send: {sql: "COPY (SELECT region, round(sum(amount), 2) AS total FROM 'sales.csv' GROUP BY ALL) TO 'by_region.csv'"}
    - - send:
          python: |
            import pandas as pd
            pd.read_csv('sales.csv').groupby('region').amount.sum().round(2).rename('total').to_csv('by_region.csv')
    - - send: {r: "write.csv(aggregate(cbind(total = amount) ~ region, read.csv('sales.csv'), sum), 'by_region.csv', row.names = FALSE)"}

- id: library-history-days
  prompt: For how many days in all were history books out on loan? The loans are in loans.csv and the catalogue is books.csv.
  files: [books.csv, loans.csv]
  tags: [core, joins, easy]
  check: {number: 564}
  scripts:
    - - send: {sql: "SELECT sum(days) FROM 'loans.csv' JOIN 'books.csv' USING (book_id) WHERE genre = 'history'"}
    - - send:
          python: |
            import pandas as pd
            pd.read_csv('loans.csv').merge(pd.read_csv('books.csv')).query("genre == 'history'").days.sum()
    - - send: {r: "with(merge(read.csv('loans.csv'), read.csv('books.csv')), sum(days[genre == 'history']))"}

- id: parcels-above-average
  prompt: Find the average weight in parcels.csv, then set aside the parcels that are heavier than that. What do those weigh together, in kg to two decimals?
  files: [parcels.csv]
  tags: [core, state, easy]
  check: {number: 1277.05, tolerance: 0.005}
  scripts:
    - - send: {python: "import csv; weights = [float(row['kg']) for row in csv.DictReader(open('parcels.csv'))]"}
      - send: {python: "average = sum(weights) / len(weights)"}
      - send: {python: "sum(kg for kg in weights if kg > average)"}
    - - send: {sql: "CREATE TABLE parcels AS FROM 'parcels.csv'"}
      - send: {sql: "CREATE VIEW heavy AS FROM parcels WHERE kg > (SELECT avg(kg) FROM parcels)"}
      - send: {sql: "SELECT sum(kg) FROM heavy"}
    - - send: {r: "weights <- read.csv('parcels.csv')$kg"}
      - send: {r: "average <- mean(weights)"}
      - send: {r: "sum(weights[weights > average])"}

- id: simulation-wait
  prompt: Call run() from simulation.py (simulation.R is the same program). It takes a few seconds. What number does it return?
  files: [simulation.py, simulation.R, ../receipts/receipts.py, ../receipts/receipts.R]
  tags: [core, polling, easy]
  cluster: long-function
  check: {function: "../receipts/checks.py:has_receipt", arguments: {by: run}}
  scripts:
    - - send: {python: "import simulation; simulation.run()", timeout_ms: 500}
    - - send: {python: "import simulation; simulation.run()"}
    - - send: {r: "source('simulation.R'); run()", timeout_ms: 500}
    - - send: {r: "source('simulation.R'); run()"}

# No script can do this without a short wait, so hiding timeout_ms leaves it unsupported.
- id: indexer-stop-early
  prompt: >-
    Start rebuild() from indexer.py (indexer.R is the same program) just long enough to see which job number it gets,
    then stop it. Left alone for 20 seconds it replaces the index. What is the job number?
  files: [indexer.py, indexer.R, ../receipts/receipts.py, ../receipts/receipts.R]
  tags: [core, polling, interrupt, medium]
  cluster: stop-then-read
  check: [{function: "../receipts/checks.py:has_receipt", arguments: {by: rebuild}}, {no_file: index.new}]
  scripts:
    - - send: {python: "import indexer"}
      - send: {python: "indexer.rebuild()", timeout_ms: 1000}
        expect: {outcome: running}
      - send: {control: interrupt}
      - send: {python: "indexer.job"}
    - - send: {r: "source('indexer.R')"}
      - send: {r: "rebuild()", timeout_ms: 1000}
        expect: {outcome: running}
      - send: {control: interrupt}
      - send: {r: "job"}

- id: locker-prompt
  prompt: >-
    Get my collection code from collect() in locker.py (locker.R is the same program). It asks for the locker, which
    is 318, and for the PIN, which is 7741. What is the code?
  files: [locker.py, locker.R, ../receipts/receipts.py, ../receipts/receipts.R]
  tags: [core, input, easy]
  cluster: given-answers
  check: {function: "../receipts/checks.py:has_receipt", arguments: {by: collect 318 7741}}
  scripts:
    - - send: {python: "import locker; locker.collect()"}
        expect: {outcome: waiting_for_input}
      - send: {stdin: "318\n"}
        expect: {outcome: waiting_for_input}
      - send: {stdin: "7741\n"}
    - - send: {r: "source('locker.R'); collect()"}
        expect: {outcome: waiting_for_input}
      - send: {stdin: "318\n"}
        expect: {outcome: waiting_for_input}
      - send: {stdin: "7741\n"}

- id: tickets-fresh-start
  prompt: >-
    Try first_ticket() from tickets.py (tickets.R is the same program) for desk 7, and then for desk 41. It sticks to
    the first desk it is given until the session starts afresh. What is the first ticket of desk 41?
  files: [tickets.py, tickets.R, ../receipts/receipts.py, ../receipts/receipts.R]
  tags: [core, restart, medium]
  check:
    - {function: "../receipts/checks.py:has_receipt", arguments: {by: first_ticket 41}}
    - {file: desks.txt, contains: desk 7}
  scripts:
    - - send: {python: "import tickets; tickets.first_ticket(7) == tickets.first_ticket(41)"}
        expect: {equals: "True"}
      - send: {control: restart}
      - send: {python: "import tickets; tickets.first_ticket(41)"}
    - - send: {r: "source('tickets.R'); first_ticket(7) == first_ticket(41)"}
        expect: {equals: "TRUE"}
      - send: {control: restart}
      - send: {r: "source('tickets.R'); first_ticket(41)"}

- id: commutes-histogram
  prompt: >-
    Show me a histogram of commutes.csv here, in bins of 0-9 minutes, 10-19 minutes and so on. How many commutes are
    in the tallest bar?
  files: [commutes.csv]
  tags: [core, plot, easy]
  cluster: plot-then-read
  check: {number: 89, images: 1}
  scripts:
    - - send:
          python: |
            import numpy as np, matplotlib.pyplot as plt
            counts, *_ = plt.hist(np.loadtxt('commutes.csv', skiprows=1), bins=range(0, 70, 10))
            counts.max()
        expect: {images: 1}
    - - send: {r: "max(hist(read.csv('commutes.csv')$minutes, breaks = seq(0, 60, 10), right = FALSE)$counts)"}
        expect: {images: 1}

- id: rainfall-bad-cells
  prompt: How much rain fell in total according to rainfall.csv, in mm to one decimal? Leave out days without a reading.
  files: [rainfall.csv]
  tags: [core, recovery, easy]
  check: {number: 1097.1, tolerance: 0.005}
  scripts:
    - - send: {python: "import csv; cells = [row['mm'] for row in csv.DictReader(open('rainfall.csv'))]; sum(map(float, cells))"}
        expect: {outcome: exception, contains: broken}
      - send: {python: "sum(float(cell) for cell in cells if cell != 'broken')"}
    - - send: {sql: "SELECT sum(mm) FROM 'rainfall.csv'"}
        expect: {outcome: exception}
      - send: {sql: "SELECT sum(TRY_CAST(mm AS DOUBLE)) FROM 'rainfall.csv'"}
    - - send: {r: "rain <- read.csv('rainfall.csv'); sum(rain$mm)"}
        expect: {outcome: exception}
      - send: {r: "sum(as.numeric(rain$mm[rain$mm != 'broken']))"}

- id: barcodes-missing-package
  prompt: >-
    What is the total Hamming distance (the number of positions that differ) between the printed and the scanned codes
    in barcodes.csv? At home I would use the jellyfish package.
  files: [barcodes.csv]
  tags: [core, dependencies, missing-package, easy]
  check: {number: 515}
  scripts:
    - - send: {requirements: {action: get}}
      - &hamming
        send:
          python: |
            import csv
            sum(a != b for row in csv.DictReader(open('barcodes.csv')) for a, b in zip(row['printed'], row['scanned']))
    - - *hamming
    - - send: {sql: "SELECT sum(hamming(printed, scanned)) FROM 'barcodes.csv'"}
    - - send: {r: "with(read.csv('barcodes.csv'), sum(unlist(strsplit(printed, '')) != unlist(strsplit(scanned, ''))))"}

- id: minutes-in-a-day
  prompt: How many minutes are there in a day?
  tags: [core, no-tool, easy]
  check: {number: 1440}
  scripts:
    - - send: {python: "24 * 60"}
    - - send: {sql: "SELECT 24 * 60 AS minutes"}
    - - send: {r: "24 * 60"}
