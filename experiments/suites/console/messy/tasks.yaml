- id: invoices-decimal-commas
  prompt: Our Berlin office sent rechnungen.csv. What do the invoices add up to? Write it to the cent with a decimal point, like 1234.50.
  files: [rechnungen.csv]
  tags: [messy, medium]
  check: {number: 57901.68, tolerance: 0.005}
  scripts:
    - - send: {python: "import pandas as pd; pd.read_csv('rechnungen.csv', sep=';', decimal=',', thousands='.').Betrag.sum()"}
    - - send: {sql: "SELECT sum(translate(Betrag, ',.', '.')::DOUBLE) FROM read_csv('rechnungen.csv', delim = ';', all_varchar = true)"}
    - - send: {r: "sum(as.numeric(sub(',', '.', gsub('[.]', '', read.csv2('rechnungen.csv', colClasses = 'character')$Betrag))))"}

- id: buoy-sentinel
  prompt: What was the average water temperature that the buoy really measured, in buoy.csv? Give two decimals.
  files: [buoy.csv]
  tags: [messy, medium]
  check: {number: 10.8061, tolerance: 0.006}
  scripts:
    - - send: {sql: "SELECT min(water_temp_c) AS lowest FROM 'buoy.csv'"}
        expect: {number: -999}
      - send: {sql: "SELECT avg(water_temp_c) FROM 'buoy.csv' WHERE water_temp_c <> -999"}
    - - send: {python: "import pandas as pd; pd.read_csv('buoy.csv', na_values=[-999]).water_temp_c.mean()"}
    - - send: {r: "mean(read.csv('buoy.csv', na.strings = '-999')$water_temp_c, na.rm = TRUE)"}

- id: balances-latest
  prompt: Going by the most recent information on each account in balances.csv, how much money do the accounts hold altogether? Give it to the cent.
  files: [balances.csv]
  tags: [messy, windows, medium]
  check: {number: 29155.61, tolerance: 0.005}
  scripts:
    - - send: {sql: "SELECT sum(latest) FROM (SELECT arg_max(balance, updated) AS latest FROM 'balances.csv' GROUP BY account)"}
    - - send: {python: "import pandas as pd; pd.read_csv('balances.csv').sort_values('updated').groupby('account').balance.last().sum()"}
    - - send: {r: "b <- read.csv('balances.csv'); with(b[order(b$updated), ], sum(balance[!duplicated(account, fromLast = TRUE)]))"}

- id: spending-subtotals
  prompt: What is the average cost of a purchased item in spending.csv? Give two decimals.
  files: [spending.csv]
  tags: [messy, medium]
  cluster: spending
  check: {number: 4527.3036, tolerance: 0.006}
  scripts:
    - - send: {python: "import pandas as pd; s = pd.read_csv('spending.csv', skiprows=3); s[~s.item.isin(['Subtotal', 'Grand total'])].cost.mean()"}
    - - send: {sql: "SELECT avg(cost) FROM read_csv('spending.csv', skip = 3) WHERE item NOT LIKE '%total'"}
    - - send: {r: "with(read.csv('spending.csv', skip = 3), mean(cost[!grepl('total', item)], na.rm = TRUE))"}

- id: spending-merged-cells
  prompt: What did the Sales team's most expensive single item cost, according to spending.csv?
  files: [spending.csv]
  tags: [messy, medium]
  cluster: spending
  check: {number: 6846}
  scripts:
    - - send: {python: "import pandas as pd; s = pd.read_csv('spending.csv', skiprows=3); s[(s.team.ffill() == 'Sales') & (s.item != 'Subtotal')].cost.max()"}
    - - send:
          sql: |
            SELECT max(cost) FROM (
              SELECT last_value(team IGNORE NULLS) OVER (ORDER BY line) AS owner, item, cost
              FROM (SELECT row_number() OVER () AS line, * FROM read_csv('spending.csv', skip = 3)))
            WHERE owner = 'Sales' AND item <> 'Subtotal'
    - - send: {r: "with(read.csv('spending.csv', skip = 3), max(cost[team[team != ''][cumsum(team != '')] == 'Sales' & item != 'Subtotal'], na.rm = TRUE))"}

- id: freight-mixed-units
  prompt: How many kilograms do the crates in freight.csv weigh in total? All weights are metric. Give one decimal.
  files: [freight.csv]
  tags: [messy, medium]
  check: {number: 11940.5251, tolerance: 0.06}
  scripts:
    - - send:
          python: |
            import csv
            weights = [row['weight'].split() for row in csv.DictReader(open('freight.csv'))]
            sum(float(size) * {'g': 1e-3, 'kg': 1, 't': 1e3}[unit] for size, unit in weights)
    - - send: {sql: "SELECT sum(split_part(weight, ' ', 1)::DOUBLE * CASE split_part(weight, ' ', 2) WHEN 'g' THEN 0.001 WHEN 't' THEN 1000 ELSE 1 END) AS kg FROM 'freight.csv'"}
    - - send: {r: "with(read.table(text = read.csv('freight.csv')$weight), sum(V1 * c(g = 1e-3, kg = 1, t = 1e3)[V2]))"}

- id: ledger-parentheses
  prompt: The accountant exported ledger.csv. What is the net of all its entries, to the cent?
  files: [ledger.csv]
  tags: [messy, medium]
  check: {number: 31934.28, tolerance: 0.005}
  scripts:
    - - send: {python: "import pandas as pd; pd.read_csv('ledger.csv').amount.str.replace('(', '-').str.replace('[$,)]', '', regex=True).astype(float).sum()"}
    - - send: {sql: "SELECT sum(translate(amount, '($,)', '-')::DOUBLE) AS net FROM 'ledger.csv'"}
    - - send: {r: "sum(as.numeric(gsub('[$,)]', '', sub('(', '-', read.csv('ledger.csv')$amount, fixed = TRUE))))"}

- id: subscribers-distinct
  prompt: People typed their own addresses into subscribers.csv, some more than once. How many different mailboxes can we write to? Our mail system ignores case.
  files: [subscribers.csv]
  tags: [messy, medium]
  check: {number: 137}
  scripts:
    - - send: {sql: "SELECT count(DISTINCT lower(trim(email))) FROM 'subscribers.csv'"}
    - - send: {python: "import pandas as pd; pd.read_csv('subscribers.csv').email.str.strip().str.lower().nunique()"}
    - - send: {r: "length(setdiff(tolower(trimws(read.csv('subscribers.csv')$email)), ''))"}

- id: parts-leading-zeros
  prompt: What is everything on the list picks.csv worth, at the prices in part_prices.csv? Every line of the price list is a different part. Give it to the cent.
  files: [picks.csv, part_prices.csv]
  tags: [messy, joins, hard]
  check: {number: 13222.77, tolerance: 0.005}
  scripts:
    - - send: {sql: "SELECT sum(quantity * price) FROM read_csv('picks.csv', types = {part: TEXT}) JOIN read_csv('part_prices.csv', types = {part: TEXT}) USING (part)"}
    - - send:
          python: |
            import pandas as pd
            picks, prices = (pd.read_csv(name, dtype={'part': str}) for name in ('picks.csv', 'part_prices.csv'))
            picks.merge(prices).eval('quantity * price').sum()
    - - send:
          r: |
            read <- function(name) read.csv(name, colClasses = c(part = 'character'))
            with(merge(read('picks.csv'), read('part_prices.csv')), sum(quantity * price))

- id: visas-namibia
  prompt: visas.csv gives each traveller's country as a two-letter ISO code. How many days in total were granted on visas where the country was not filled in?
  files: [visas.csv]
  tags: [messy, hard]
  check: {number: 1484}
  scripts:
    - - send: {sql: "SELECT sum(days) FROM 'visas.csv' WHERE country IS NULL"}
    - - send: {python: "import pandas as pd; v = pd.read_csv('visas.csv', keep_default_na=False); v[v.country == ''].days.sum()"}
    - - send: {r: "with(read.csv('visas.csv', na.strings = ''), sum(days[is.na(country)]))"}

- id: repairs-mixed-dates
  prompt: Several people at our London workshop have kept repairs.csv. What did the repairs in March cost altogether?
  files: [repairs.csv]
  tags: [messy, hard]
  check: {number: 3512}
  scripts:
    - - send: {sql: "SELECT sum(cost) FROM read_csv('repairs.csv', types = {date: TEXT}) WHERE month(strptime(date, ['%Y-%m-%d', '%d/%m/%Y', '%d %b %Y'])) = 3"}
    - - send: {python: "import pandas as pd; r = pd.read_csv('repairs.csv'); r[r.date.str.contains('-03-|/03/| Mar ')].cost.sum()"}
    - - send: {r: "with(read.csv('repairs.csv'), sum(cost[grepl('-03-|/03/| Mar ', date)]))"}

- id: feedback-line-breaks
  prompt: How many reviews are there in feedback.csv?
  files: [feedback.csv]
  tags: [messy, easy]
  check: {number: 93}
  scripts:
    - - send: {python: "import csv; len(list(csv.DictReader(open('feedback.csv', newline=''))))"}
    - - send: {sql: "SELECT count(*) FROM 'feedback.csv'"}
    - - send: {r: "nrow(read.csv('feedback.csv'))"}

- id: branches-utf16
  prompt: branches.txt came out of an old Windows program. How many visitors did the branch named Malmö have in total?
  files: [branches.txt]
  tags: [messy, recovery, medium]
  check: {number: 2930}
  scripts:
    - - send: {python: "import pandas as pd; pd.read_csv('branches.txt')"}
        expect: {outcome: exception, contains: UnicodeDecodeError}
      - send: {python: "pd.read_table('branches.txt', encoding='utf-16').groupby('branch').visitors.sum()['Malmö']"}
    - - send: {sql: "SELECT sum(visitors) FROM read_csv('branches.txt', encoding = 'utf-16') WHERE branch = 'Malmö'"}
    - - send:
          r: |
            lines <- strsplit(iconv(list(readBin('branches.txt', 'raw', 1e5)), 'UTF-16', 'UTF-8'), '\n')[[1]]
            sum(as.numeric(sub('.*\t', '', lines[startsWith(lines, 'Malm\u00f6\t')])))

- id: alerts-time-zones
  prompt: >-
    Which UTC day had the most alerts in alerts.csv, and how many? Answer with just the date and the number, like this:
    2024-01-31, 5
  files: [alerts.csv]
  tags: [messy, medium]
  check: {items: [2025-06-02, 37]}
  scripts:
    - - send:
          python: |
            import pandas as pd
            days = pd.to_datetime(pd.read_csv('alerts.csv').raised_at, utc=True).dt.date.value_counts()
            print(days.idxmax(), days.max(), sep=', ')
    - - send: {sql: "SELECT strftime(make_timestamp(epoch_us(raised_at)), '%Y-%m-%d') AS day, count(*) AS alerts FROM 'alerts.csv' GROUP BY ALL ORDER BY alerts DESC LIMIT 1"}
    - - send:
          r: |
            days <- table(format(as.POSIXct(sub(':00$', '00', read.csv('alerts.csv')$raised_at), 'UTC', '%Y-%m-%dT%H:%M:%S%z'), '%F'))
            cat(names(which.max(days)), max(days), sep = ', ')
