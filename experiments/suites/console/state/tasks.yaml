- id: feed-read-once
  prompt: >-
    take_batch() in feed.py gives today's order sizes, but only the first time it is ever called. Look at the median
    size, then tell me the combined size of the orders that are larger than the median.
  files: [feed.py, ../../receipts/receipts.py]
  tags: [state, medium]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: take_batch}}
  scripts:
    - - send: {python: "import feed, statistics; sizes = feed.take_batch(); middle = statistics.median(sizes); middle"}
      - send: {python: "feed.take_batch()"}
        expect: {equals: "[]"}
      - send: {python: "sum(size for size in sizes if size > middle)"}

- id: pages-follow-cursor
  prompt: Use fetch() in pages.py to go through every page of donations. What do they add up to?
  files: [pages.py, ../../receipts/receipts.py]
  tags: [state, easy]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: fetch}}
  scripts:
    - - send: {python: "import pages; page = pages.fetch(); page"}
        expect: {contains: next}
      - send:
          python: |
            total = sum(page['amounts'])
            while page['next']:
                page = pages.fetch(page['next'])
                total += sum(page['amounts'])
            total

- id: tank-successive-changes
  prompt: >-
    Make a Tank from tank.py. Fill it by a quarter of what it holds, then drain a third of what it then holds (round
    each amount down to whole litres), then add 215 litres. How many litres are in it?
  files: [tank.py, ../../receipts/receipts.py]
  tags: [state, easy]
  check: {function: "../../receipts/checks.py:tank_level"}
  scripts:
    - - send: {python: "from tank import Tank; tank = Tank(); tank.litres"}
      - send: {python: "tank.fill(tank.litres // 4)"}
      - send: {python: "tank.drain(tank.litres // 3)"}
      - send: {python: "tank.fill(215); tank.litres"}

- id: forecaster-load-once
  prompt: Load the Model in forecaster.py, which takes a while, and get its demand for stores 12, 57 and 88. What is the highest of the three demands?
  files: [forecaster.py, ../../receipts/receipts.py]
  tags: [state, easy]
  check: {function: "../../receipts/checks.py:highest_demand"}
  scripts:
    - - send: {python: "import forecaster; model = forecaster.Model()"}
      - send: {python: "max(map(model.demand, [12, 57, 88]))"}

- id: assays-clean-in-stages
  prompt: >-
    Clean assays.csv: drop repeated rows, then drop values above three times the median of what is left. Then take each
    batch's mean. How far apart are the highest and the lowest mean? Give three decimals.
  files: [assays.csv]
  tags: [state, messy, medium]
  check: {number: 2.1009, tolerance: 0.0006}
  scripts:
    - - send: {python: "import pandas as pd; assays = pd.read_csv('assays.csv').drop_duplicates()"}
      - send: {python: "assays = assays[assays.value <= 3 * assays.value.median()]"}
      - send: {python: "means = assays.groupby('batch').value.mean(); means.max() - means.min()"}
    - - send: {sql: "CREATE TABLE assays AS SELECT DISTINCT * FROM 'assays.csv'"}
      - send: {sql: "DELETE FROM assays WHERE value > (SELECT 3 * median(value) FROM assays)"}
      - send: {sql: "SELECT max(m) - min(m) FROM (SELECT avg(value) AS m FROM assays GROUP BY batch)"}
    - - send: {r: "assays <- unique(read.csv('assays.csv'))"}
      - send: {r: "assays <- subset(assays, value <= 3 * median(value))"}
      - send: {r: "diff(range(tapply(assays$value, assays$batch, mean)))"}

- id: stock-update-then-reorder
  prompt: >-
    Apply all of movements.csv to opening_stock.csv. After that, set any negative stock to zero. We then top up every
    item with fewer than 10 units to 30. How many units do we order in all?
  files: [opening_stock.csv, movements.csv]
  tags: [state, joins, medium]
  check: {number: 364}
  scripts:
    - - send: {sql: "CREATE TABLE stock AS SELECT item, sum(units) AS units FROM (FROM 'opening_stock.csv' UNION ALL FROM 'movements.csv') GROUP BY item"}
      - send: {sql: "UPDATE stock SET units = 0 WHERE units < 0"}
      - send: {sql: "SELECT sum(30 - units) FROM stock WHERE units < 10"}
    - - send: {python: "import pandas as pd; stock = pd.read_csv('opening_stock.csv', index_col=0).units"}
      - send: {python: "stock = stock.add(pd.read_csv('movements.csv').groupby('item').change.sum(), fill_value=0).clip(0)"}
      - send: {python: "(30 - stock[stock < 10]).sum()"}
    - - send: {r: "stock <- read.csv('opening_stock.csv'); moves <- read.csv('movements.csv')"}
      - send: {r: "units <- pmax(0, tapply(c(stock$units, moves$change), c(stock$item, moves$item), sum))"}
      - send: {r: "sum(30 - units[units < 10])"}
