- id: visitors-monthly-line
  prompt: Show me a line chart here of the monthly totals in visitors.csv. How many visitors came in the busiest month?
  files: [visitors.csv]
  tags: [plot, easy]
  cluster: plot-then-read
  check: {number: 28338, images: 1}
  scripts:
    - - send:
          python: |
            import pandas as pd
            monthly = pd.read_csv('visitors.csv', index_col=0, parse_dates=True).visitors.resample('MS').sum()
            monthly.plot()
            monthly.max()
    - - send: {r: "monthly <- with(read.csv('visitors.csv'), tapply(visitors, substr(date, 1, 7), sum)); plot(monthly, type = 'l'); max(monthly)"}

- id: engines-scatter-outlier
  prompt: Show me a scatter plot here of fuel against size in engines.csv. One engine is far off the trend. What is its number?
  files: [engines.csv]
  tags: [plot, medium]
  cluster: plot-then-read
  check: {number: 353, images: 1}
  scripts:
    - - send: {python: "import numpy as np, pandas as pd; e = pd.read_csv('engines.csv', index_col=0); e.plot.scatter('size', 'fuel');"}
        expect: {images: 1}
      - send: {python: "(e.fuel - np.polyval(np.polyfit(e['size'], e.fuel, 1), e['size'])).abs().idxmax()"}
    - - send: {r: "e <- read.csv('engines.csv'); plot(fuel ~ size, e)"}
        expect: {images: 1}
      - send: {r: "e$engine[which.max(abs(resid(lm(fuel ~ size, e))))]"}

- id: waits-box-plot
  prompt: Show me box plots here of the waiting times at the two desks in waits.csv. How many minutes apart are their medians?
  files: [waits.csv]
  tags: [plot, easy]
  cluster: plot-then-read
  check: {number: 17, images: 1}
  scripts:
    - - send: {python: "import pandas as pd; w = pd.read_csv('waits.csv'); w.boxplot(by='desk'); w.groupby('desk').minutes.median().diff().abs().max()"}
    - - send: {r: "abs(diff(boxplot(minutes ~ desk, read.csv('waits.csv'))$stats[3, ]))"}

- id: soil-heat-map
  prompt: Show me a heat map here of the Pearson correlations between the columns of soil.csv. What is the highest correlation between two different columns, to three decimals?
  files: [soil.csv]
  tags: [plot, statistics, medium]
  cluster: plot-then-read
  check: {number: 0.5945, tolerance: 0.0006, images: 1}
  scripts:
    - - send: {python: "import numpy as np, pandas as pd, matplotlib.pyplot as plt; c = pd.read_csv('soil.csv').corr(); plt.imshow(c); np.triu(c, 1).max()"}
    - - send: {r: "c <- cor(read.csv('soil.csv')); image(c); max(c[upper.tri(c)])"}

- id: votes-saved-chart
  prompt: Save a bar chart of votes.csv as votes.png. It must be exactly 800 pixels wide and 500 high, to fit our slide.
  files: [votes.csv]
  tags: [plot, files, medium]
  check:
    file: votes.png
    function: checks.py:chart_of_size
    arguments: {name: votes.png, width: 800, height: 500}
  scripts:
    - - send: {python: "import pandas as pd; pd.read_csv('votes.csv').plot.bar('option', figsize=(8, 5)).figure.savefig('votes.png', dpi=100)"}
    - - send: {r: "png('votes.png', 800, 500); barplot(votes ~ option, read.csv('votes.csv')); invisible(dev.off())"}

- id: helpdesk-json-summary
  prompt: >-
    Summarise helpdesk.csv in a file summary.json. It is one object with exactly two keys: by_status, an object that maps
    each status to its number of tickets, and oldest_open, the age in days of the oldest ticket whose status is open.
  files: [helpdesk.csv]
  tags: [files, medium]
  check:
    file: summary.json
    json: {"by_status": {"closed": 44, "open": 47, "waiting": 39}, "oldest_open": 198}
  scripts:
    - - send:
          python: |
            import json, pathlib, pandas as pd
            t = pd.read_csv('helpdesk.csv')
            summary = {'by_status': t.status.value_counts().to_dict(), 'oldest_open': int(t[t.status == 'open'].age_days.max())}
            pathlib.Path('summary.json').write_text(json.dumps(summary))
    - - send: {sql: "COPY (SELECT histogram(status) AS by_status, max(age_days) FILTER (status = 'open') AS oldest_open FROM 'helpdesk.csv') TO 'summary.json'"}
    - - send: {r: "with(read.csv('helpdesk.csv'), jsonlite::write_json(list(by_status = as.list(table(status)), oldest_open = max(age_days[status == 'open'])), 'summary.json', auto_unbox = TRUE))"}

- id: energy-pivot-file
  prompt: Reshape energy.csv to one row for each site, and save it as energy_wide.csv with exactly the columns site, q1, q2, q3 and q4.
  files: [energy.csv]
  tags: [files, easy]
  check:
    file: energy_wide.csv
    rows:
      - [site, q1, q2, q3, q4]
      - [dock, 677, 384, 532, 513]
      - [mill, 931, 540, 926, 335]
      - [office, 692, 960, 744, 978]
      - [yard, 697, 381, 982, 250]
    any_order: true
  scripts:
    - - send: {sql: "COPY (PIVOT 'energy.csv' ON quarter USING sum(kwh)) TO 'energy_wide.csv'"}
    - - send: {python: "import pandas as pd; pd.read_csv('energy.csv').pivot(index='site', columns='quarter', values='kwh').to_csv('energy_wide.csv')"}
    - - send: {r: "wide <- with(read.csv('energy.csv'), tapply(kwh, list(site, quarter), sum)); write.csv(data.frame(site = rownames(wide), wide), 'energy_wide.csv', row.names = FALSE)"}

- id: guests-reminder-list
  prompt: Write remind.txt with the booking codes that are in invited.txt but not in replied.txt, one on each line, sorted with digits before letters, and nothing else.
  files: [invited.txt, replied.txt]
  tags: [files, easy]
  check:
    file: remind.txt
    equals: "B7PJ96\nCR3S54\nD43WRG\nDJV9TW\nG2GK6S\nH62QRL\nJPPVV8\nKL736S\nM8GCRT"
  scripts:
    - - send: {python: "import pathlib; pathlib.Path('remind.txt').write_text(''.join(sorted(set(open('invited.txt')) - set(open('replied.txt')))))"}
    - - send: {sql: "COPY (FROM read_csv('invited.txt', header = false) EXCEPT FROM read_csv('replied.txt', header = false) ORDER BY ALL) TO 'remind.txt' (HEADER false)"}
    - - send: {r: "writeLines(sort(setdiff(readLines('invited.txt'), readLines('replied.txt')), method = 'radix'), 'remind.txt')"}

- id: race-file-in-new-folder
  prompt: Save the five fastest runners of race.csv to out/fastest.csv, fastest first, with exactly the columns bib and seconds (their time as a whole number).
  files: [race.csv]
  tags: [files, recovery, medium]
  check:
    file: out/fastest.csv
    rows:
      - [bib, seconds]
      - [209, 3323]
      - [214, 3423]
      - [158, 3458]
      - [144, 3466]
      - [122, 3511]
  scripts:
    - - send:
          python: |
            import os, pandas as pd
            os.mkdir('out')
            seconds = pd.to_timedelta(pd.read_csv('race.csv', index_col=0).time).dt.seconds
            seconds.nsmallest(5).rename('seconds').to_csv('out/fastest.csv')
    - - send:
          r: |
            race <- transform(read.csv('race.csv'), seconds = as.numeric(as.difftime(time, '%H:%M:%S', units = 'secs')))
            dir.create('out')
            write.csv(head(race[order(race$seconds), c('bib', 'seconds')], 5), 'out/fastest.csv', row.names = FALSE)
    - - send: {sql: "COPY (SELECT 1) TO 'out' (FORMAT csv, PER_THREAD_OUTPUT)"} # makes the folder
      - send: {sql: "COPY (SELECT bib, epoch(time::TIME)::INT AS seconds FROM 'race.csv' ORDER BY seconds LIMIT 5) TO 'out/fastest.csv'"}

- id: targets-edit-in-place
  prompt: targets.csv has each room's target temperature in tenths of a degree. Update the file itself, lowering every room but the coldest by one and a half degrees. Keep its columns as they are.
  files: [targets.csv]
  tags: [files, medium]
  check:
    file: targets.csv
    rows:
      - [room, tenths]
      - [attic, 171]
      - [hall, 202]
      - [kitchen, 173]
      - [study, 177]
    any_order: true
  scripts:
    - - send: {python: "import pandas as pd; t = pd.read_csv('targets.csv', index_col=0); (t - 15 * (t > t.min())).to_csv('targets.csv')"}
    - - send: {sql: "CREATE TABLE targets AS FROM 'targets.csv'"}
      - send: {sql: "UPDATE targets SET tenths = tenths - 15 WHERE tenths > (SELECT min(tenths) FROM targets)"}
      - send: {sql: "COPY targets TO 'targets.csv'"}
    - - send: {r: "write.csv(transform(read.csv('targets.csv'), tenths = tenths - 15 * (tenths > min(tenths))), 'targets.csv', row.names = FALSE)"}
