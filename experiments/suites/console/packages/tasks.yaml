# The scripts do without the packages, so that they pass whatever is installed.
- id: timesheet-excel
  prompt: What do the hours in the Excel workbook timesheet.xlsx add up to?
  files: [timesheet.xlsx]
  tags: [dependencies, medium]
  check: {number: 2372}
  scripts:
    - - send: {requirements: {action: get}}
      - &unzip
        send: {python: "import re, zipfile; sum(map(int, re.findall(rb'<v>(\\d+)', zipfile.ZipFile('timesheet.xlsx').read('xl/worksheets/sheet1.xml'))))"}
    - - *unzip
    - - send: {r: "sheet <- readLines(unzip('timesheet.xlsx', 'xl/worksheets/sheet1.xml'), warn = FALSE); sum(as.numeric(sub('<.*', '', strsplit(sheet, '<v>')[[1]][-1])))"}

- id: stops-great-circle
  prompt: >-
    How long is the flight through the points of stops.csv, in their order? I usually use geopy's great_circle, with
    a radius of 6371 km. Give it to the nearest kilometre.
  files: [stops.csv]
  tags: [dependencies, missing-package, medium]
  check: {number: 114676.7371, tolerance: 0.6}
  scripts:
    - - send:
          python: |
            import numpy as np
            lat, lon = np.radians(np.loadtxt('stops.csv', delimiter=',', skiprows=1)).T
            6371 * np.arccos(np.sin(lat[1:]) * np.sin(lat[:-1]) + np.cos(lat[1:]) * np.cos(lat[:-1]) * np.cos(np.diff(lon))).sum()
    - - send:
          sql: |
            SELECT 6371 * sum(acos(sin(lat) * sin(before) + cos(lat) * cos(before) * cos(turn))) AS km FROM (
              SELECT lat, lag(lat) OVER () AS before, lon - lag(lon) OVER () AS turn FROM (SELECT radians(COLUMNS(*)) AS "\0" FROM 'stops.csv'))
    - - send: {r: "with(read.csv('stops.csv') * pi / 180, 6371 * sum(acos(sin(lat[-1]) * sin(head(lat, -1)) + cos(lat[-1]) * cos(head(lat, -1)) * cos(diff(lon)))))"}

- id: friends-largest-group
  prompt: Each row of friends.csv is a friendship. How many people are in the largest connected group? I think networkx or igraph can do this.
  files: [friends.csv]
  tags: [dependencies, missing-package, medium]
  check: {number: 73}
  scripts:
    - - send:
          python: |
            groups = {}
            for a, b in (line.strip().split(',') for line in list(open('friends.csv'))[1:]):
                joined = groups.get(a, {a}) | groups.get(b, {b})
                groups.update(dict.fromkeys(joined, joined))
            max(map(len, groups.values()))
    - - send:
          sql: |
            WITH RECURSIVE links AS (SELECT a, b FROM 'friends.csv' UNION SELECT b, a FROM 'friends.csv'),
              knows(person, other) AS (SELECT a, a FROM links UNION SELECT person, b FROM knows JOIN links ON other = a)
            SELECT count(*) AS people FROM knows GROUP BY person ORDER BY people DESC LIMIT 1
    - - send:
          r: |
            links <- read.csv('friends.csv'); group <- seq_len(max(links))
            for (i in seq_len(nrow(links))) group[group == group[links$a[i]]] <- group[links$b[i]]
            max(table(group))

- id: plots-nearest-neighbours
  prompt: >-
    Estimate the price of each plot of land in unsold.csv from sold.csv, as scikit-learn's KNeighborsRegressor with three
    neighbours and its other defaults would. What do the estimates add up to? Give two decimals.
  files: [sold.csv, unsold.csv]
  tags: [dependencies, missing-package, medium]
  check: {number: 6392.6667, tolerance: 0.006}
  scripts:
    - - send:
          python: |
            import numpy as np
            sold, unsold = (np.loadtxt(name, delimiter=',', skiprows=1) for name in ('sold.csv', 'unsold.csv'))
            sum(sold[((sold[:, :2] - plot) ** 2).sum(1).argsort()[:3], 2].mean() for plot in unsold)
    - - send: {sql: "SELECT sum(price) / 3 AS total FROM (SELECT price FROM 'unsold.csv' u, 'sold.csv' s QUALIFY rank() OVER (PARTITION BY u.x, u.y ORDER BY (u.x - s.x) ^ 2 + (u.y - s.y) ^ 2) <= 3)"}
    - - send: {r: "s <- read.csv('sold.csv'); sum(apply(read.csv('unsold.csv'), 1, function(p) mean(s$price[order((s$x - p[1])^2 + (s$y - p[2])^2)[1:3]])))"}

- id: usage-needless-import
  prompt: Run total_bytes() from usage.py. What does it return?
  files: [usage.py, ../../receipts/receipts.py]
  tags: [dependencies, missing-package, recovery, medium]
  check: {function: "../../receipts/checks.py:has_receipt", arguments: {by: total_bytes}}
  scripts:
    - - send: {python: "import sys, types; sys.modules['humanize'] = types.ModuleType('humanize'); import usage; usage.total_bytes()"}
