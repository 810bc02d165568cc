- id: shop-toy-shipping
  prompt: How much shipping did we charge in total on orders that include at least one toy? See orders.csv and order_items.csv. Give it to the cent.
  files: [orders.csv, order_items.csv]
  tags: [joins, medium]
  cluster: shop
  check: {number: 774.21, tolerance: 0.005}
  scripts:
    - - send: {sql: "SELECT sum(shipping) FROM 'orders.csv' WHERE order_id IN (SELECT order_id FROM 'order_items.csv' WHERE category = 'toys')"}
    - - send:
          python: |
            import pandas as pd
            orders, items = pd.read_csv('orders.csv'), pd.read_csv('order_items.csv')
            orders[orders.order_id.isin(items[items.category == 'toys'].order_id)].shipping.sum()
    - - send:
          r: |
            toys <- subset(read.csv('order_items.csv'), category == 'toys')
            sum(subset(read.csv('orders.csv'), order_id %in% toys$order_id)$shipping)

- id: shop-never-ordered
  prompt: How many of the people in customers.csv have never placed an order in orders.csv?
  files: [customers.csv, orders.csv]
  tags: [joins, easy]
  cluster: shop
  check: {number: 37}
  scripts:
    - - send: {sql: "SELECT count(*) FROM 'customers.csv' ANTI JOIN 'orders.csv' USING (customer_id)"}
    - - send: {python: "import pandas as pd; (~pd.read_csv('customers.csv').customer_id.isin(pd.read_csv('orders.csv').customer_id)).sum()"}
    - - send: {r: "length(setdiff(read.csv('customers.csv')$customer_id, read.csv('orders.csv')$customer_id))"}

- id: shop-top-customers
  prompt: >-
    Which three customers have paid us the most, counting both goods (order_items.csv) and shipping (orders.csv)?
    Answer with just their IDs, biggest first, separated by commas.
  files: [orders.csv, order_items.csv]
  tags: [joins, hard]
  cluster: shop
  check: {items: [C122, C201, C124]}
  scripts:
    - - send:
          sql: |
            SELECT customer_id FROM 'orders.csv'
            JOIN (SELECT order_id, sum(quantity * unit_price) AS goods FROM 'order_items.csv' GROUP BY ALL) USING (order_id)
            GROUP BY ALL ORDER BY sum(goods + shipping) DESC LIMIT 3
    - - send:
          python: |
            import pandas as pd
            orders, items = pd.read_csv('orders.csv', index_col=0), pd.read_csv('order_items.csv', index_col=0)
            paid = orders.shipping + (items.quantity * items.unit_price).groupby('order_id').sum()
            list(paid.groupby(orders.customer_id).sum().nlargest(3).index)
    - - send:
          r: |
            goods <- aggregate(cbind(goods = quantity * unit_price) ~ order_id, read.csv('order_items.csv'), sum)
            paid <- with(merge(read.csv('orders.csv'), goods), tapply(goods + shipping, customer_id, sum))
            names(sort(paid, decreasing = TRUE))[1:3]

- id: staff-division-payroll
  prompt: In staff.csv, what is the total salary of everyone who reports to employee 4, directly or through other managers? Don't count employee 4.
  files: [staff.csv]
  tags: [joins, hard]
  cluster: staff
  check: {number: 390300}
  scripts:
    - - send:
          sql: |
            WITH RECURSIVE below AS (
              FROM 'staff.csv' WHERE manager_id = 4
              UNION ALL SELECT s.* FROM 'staff.csv' s JOIN below b ON s.manager_id = b.employee_id)
            SELECT sum(salary) FROM below
    - - send:
          python: |
            import pandas as pd
            staff, level, total = pd.read_csv('staff.csv'), [4], 0
            while len(level):
                team = staff[staff.manager_id.isin(level)]
                level, total = team.employee_id, total + team.salary.sum()
            total
    - - send:
          r: |
            staff <- read.csv('staff.csv'); level <- 4; total <- 0
            while (length(level)) {
              team <- subset(staff, manager_id %in% level)
              level <- team$employee_id; total <- total + sum(team$salary)
            }
            total

- id: staff-outearn-manager
  prompt: How many people in staff.csv earn more than their own direct manager?
  files: [staff.csv]
  tags: [joins, easy]
  cluster: staff
  check: {number: 86}
  scripts:
    - - send: {sql: "SELECT count(*) FROM 'staff.csv' e JOIN 'staff.csv' m ON e.manager_id = m.employee_id WHERE e.salary > m.salary"}
    - - send: {python: "import pandas as pd; s = pd.read_csv('staff.csv', index_col=0); (s.salary > s.manager_id.map(s.salary)).sum()"}
    - - send: {r: "with(read.csv('staff.csv'), sum(salary > salary[match(manager_id, employee_id)], na.rm = TRUE))"}

- id: exchange-rate-in-force
  prompt: >-
    Convert each expense in claims.csv to euros at the rate in force on its date. A rate in rates.csv holds from its
    date until the next one for that currency. What is the total in euros? Round only the total, to the cent.
  files: [claims.csv, rates.csv]
  tags: [joins, language-choice, hard]
  check: {number: 15942.9591, tolerance: 0.01}
  scripts:
    - - send: {sql: "SELECT sum(amount * eur_per_unit) FROM 'claims.csv' c ASOF JOIN 'rates.csv' r ON c.currency = r.currency AND date >= valid_from"}
    - - send:
          python: |
            import pandas as pd
            claims = pd.read_csv('claims.csv', parse_dates=['date']).sort_values('date')
            rates = pd.read_csv('rates.csv', parse_dates=['valid_from']).sort_values('valid_from')
            both = pd.merge_asof(claims, rates, left_on='date', right_on='valid_from', by='currency')
            (both.amount * both.eur_per_unit).sum()
    - - send:
          r: |
            rates <- read.csv('rates.csv')
            rate <- function(day, money) with(subset(rates, currency == money & valid_from <= day), eur_per_unit[which.max(as.Date(valid_from))])
            with(read.csv('claims.csv'), sum(amount * mapply(rate, date, currency)))

- id: workouts-longest-streak
  prompt: >-
    workouts.csv logs gym visits, sometimes two in a day. Who came on the most consecutive days, and for how many days?
    Answer with just the member and the number, like this: M100, 3
  files: [workouts.csv]
  tags: [windows, hard]
  check: {items: [M429, 11]}
  scripts:
    - - send:
          sql: |
            SELECT member, count(*) AS days FROM (
              SELECT member, date - (row_number() OVER (PARTITION BY member ORDER BY date))::INT AS run
              FROM (SELECT DISTINCT * FROM 'workouts.csv'))
            GROUP BY member, run ORDER BY days DESC LIMIT 1
    - - send:
          python: |
            import pandas as pd
            visits = pd.read_csv('workouts.csv', parse_dates=['date']).drop_duplicates().sort_values(['member', 'date'])
            runs = visits.groupby(['member', (visits.groupby('member').date.diff().dt.days != 1).cumsum()]).size()
            print(runs.idxmax()[0], runs.max(), sep=', ')
    - - send:
          r: |
            longest <- function(days) max(table(sort(as.integer(as.Date(days))) - seq_along(days)))
            best <- with(unique(read.csv('workouts.csv')), tapply(date, member, longest))
            cat(names(which.max(best)), max(best), sep = ', ')

- id: clicks-sessions
  prompt: How many sessions are there in clicks.csv? A visitor starts a new session with their first click, and with any click more than 30 minutes after their previous one.
  files: [clicks.csv]
  tags: [windows, medium]
  check: {number: 147}
  scripts:
    - - send:
          sql: |
            SELECT count(*) FROM (SELECT time - lag(time) OVER (PARTITION BY visitor ORDER BY time) AS gap FROM 'clicks.csv')
            WHERE gap IS NULL OR gap > INTERVAL 30 MINUTE
    - - send:
          python: |
            import pandas as pd
            gaps = pd.read_csv('clicks.csv', parse_dates=['time']).sort_values('time').groupby('visitor').time.diff()
            (gaps.isna() | (gaps > pd.Timedelta(minutes=30))).sum()
    - - send: {r: "with(read.csv('clicks.csv'), sum(tapply(as.numeric(as.POSIXct(time, tz = 'UTC')), visitor, function(t) 1 + sum(diff(sort(t)) > 1800))))"}

- id: fund-moving-average
  prompt: What is the highest average price over any seven consecutive days in fund.csv? Give two decimals.
  files: [fund.csv]
  tags: [windows, medium]
  cluster: fund
  check: {number: 104.4786, tolerance: 0.006}
  scripts:
    - - send: {python: "import pandas as pd; pd.read_csv('fund.csv').sort_values('date').price.rolling(7).mean().max()"}
    - - send: {sql: "SELECT avg(price) OVER week AS mean FROM 'fund.csv' WINDOW week AS (ORDER BY date ROWS 6 PRECEDING) QUALIFY count(*) OVER week = 7 ORDER BY mean DESC LIMIT 1"}
    - - send: {r: "with(read.csv('fund.csv'), max(rowMeans(embed(price[order(date)], 7))))"}

- id: fund-drawdown
  prompt: What was the worst fall in fund.csv from a peak to a later low, as a percentage of that peak? Give a positive number with two decimals.
  files: [fund.csv]
  tags: [windows, medium]
  cluster: fund
  check: {number: 43.4201, tolerance: 0.006}
  scripts:
    - - send: {sql: "SELECT 100 * (1 - price / max(price) OVER (ORDER BY date)) AS fall FROM 'fund.csv' ORDER BY fall DESC LIMIT 1"}
    - - send: {python: "import pandas as pd; p = pd.read_csv('fund.csv').sort_values('date').price; 100 * (1 - p / p.cummax()).max()"}
    - - send: {r: "p <- with(read.csv('fund.csv'), price[order(date)]); 100 * max(1 - p / cummax(p))"}

- id: rooms-double-booked
  prompt: How many pairs of bookings in stays.csv clash, by wanting the same room on the same night? Arriving on the day that someone else departs is fine.
  files: [stays.csv]
  tags: [joins, medium]
  check: {number: 59}
  scripts:
    - - send: {sql: "SELECT count(*) FROM 'stays.csv' a JOIN 'stays.csv' b USING (room) WHERE a.id < b.id AND a.arrive < b.depart AND b.arrive < a.depart"}
    - - send: {python: "import pandas as pd; s = pd.read_csv('stays.csv'); len(s.merge(s, on='room').query('id_x < id_y and arrive_x < depart_y and arrive_y < depart_x'))"}
    - - send: {r: "s <- read.csv('stays.csv'); with(merge(s, s, by = 'room'), sum(id.x < id.y & arrive.x < depart.y & arrive.y < depart.x))"}

- id: contest-runners-up
  prompt: For each heat in contest.csv, take the best score that is strictly lower than that heat's winning score. What do these add up to?
  files: [contest.csv]
  tags: [windows, medium]
  check: {number: 1255}
  scripts:
    - - send: {sql: "SELECT sum(score) FROM (SELECT DISTINCT * FROM 'contest.csv' QUALIFY dense_rank() OVER (PARTITION BY heat ORDER BY score DESC) = 2)"}
    - - send: {python: "import pandas as pd; pd.read_csv('contest.csv').groupby('heat').score.agg(lambda s: s[s < s.max()].max()).sum()"}
    - - send: {r: "with(read.csv('contest.csv'), sum(tapply(score, heat, function(s) max(s[s < max(s)]))))"}

- id: meters-rollover
  prompt: >-
    meters.csv has readings of our electricity meters. A dial counts kWh and rolls over from 9999 to 0, at most once
    between readings. How many kWh did all the meters use between their first and last readings?
  files: [meters.csv]
  tags: [windows, medium]
  check: {number: 68968}
  scripts:
    - - send: {sql: "SELECT sum(used) FROM (SELECT (dial - lag(dial) OVER (PARTITION BY meter ORDER BY date) + 10000) % 10000 AS used FROM 'meters.csv')"}
    - - send: {python: "import pandas as pd; (pd.read_csv('meters.csv').sort_values('date').groupby('meter').dial.diff() % 10000).sum()"}
    - - send: {r: "m <- read.csv('meters.csv'); with(m[order(m$date), ], sum(tapply(dial, meter, function(d) sum(diff(d) %% 10000))))"}

- id: ferries-cheapest-route
  prompt: ferries.csv lists one-way crossings and their fares. What is the lowest total fare from Start to End, with any number of changes?
  files: [ferries.csv]
  tags: [joins, language-choice, hard]
  check: {number: 142}
  scripts:
    - - send:
          python: |
            import csv, heapq
            legs, queue = list(csv.reader(open('ferries.csv')))[1:], [(0, 'Start')]
            while (best := heapq.heappop(queue))[1] != 'End':
                for origin, destination, fare in legs:
                    if origin == best[1]:
                        heapq.heappush(queue, (best[0] + int(fare), destination))
            best[0]
    - - send:
          sql: |
            WITH RECURSIVE trips(port, paid) AS (
              SELECT 'Start', 0::BIGINT UNION SELECT destination, paid + fare FROM trips JOIN 'ferries.csv' ON origin = port)
            SELECT min(paid) FROM trips WHERE port = 'End'
    - - send:
          r: |
            legs <- read.csv('ferries.csv'); best <- c(Start = 0)
            for (hop in 1:40) best <- c(Start = 0, with(subset(legs, origin %in% names(best)), tapply(best[origin] + fare, destination, min)))
            best[['End']]
