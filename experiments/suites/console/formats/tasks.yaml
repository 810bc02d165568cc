- id: trips-parquet-folder
  prompt: The folder trips has one Parquet file a month. How much was given in tips over all of them, to the cent?
  files: [trips]
  tags: [language-choice, medium]
  check: {number: 771.08, tolerance: 0.005}
  scripts:
    - - send: {sql: "SELECT sum(tip) FROM read_parquet('trips/*.parquet', union_by_name = true)"}
    - - send: {python: "import glob, pandas as pd; pd.concat(map(pd.read_parquet, glob.glob('trips/*.parquet'))).tip.sum()"}
    - - send: {r: "sum(DBI::dbGetQuery(DBI::dbConnect(duckdb::duckdb()), \"FROM read_parquet('trips/*.parquet', union_by_name = true)\")$tip, na.rm = TRUE)"}

- id: carts-nested-json
  prompt: How many units in total are in the carts of users on the pro plan, in carts.jsonl?
  files: [carts.jsonl]
  tags: [language-choice, medium]
  check: {number: 220}
  scripts:
    - - send: {sql: "SELECT sum(line.qty) FROM (SELECT unnest(lines) AS line FROM 'carts.jsonl' c WHERE c.user.plan = 'pro')"}
    - - send: {python: "import json; sum(line['qty'] for c in map(json.loads, open('carts.jsonl')) if c['user']['plan'] == 'pro' for line in c['lines'])"}
    - - send: {r: "sum(sapply(lapply(readLines('carts.jsonl'), jsonlite::fromJSON), function(c) (c$user$plan == 'pro') * sum(c$lines$qty)))"}

# DuckDB's SQLite extension needs a download, and R's driver is a package of its own.
- id: clinic-sqlite
  prompt: clinic.sqlite is our vet practice's database. How much have we charged in total for rabbits' visits?
  files: [clinic.sqlite]
  tags: [language-choice, joins, medium]
  check: {number: 5968}
  scripts:
    - - send: {python: "import sqlite3; db = sqlite3.connect('clinic.sqlite'); db.execute('SELECT sql FROM sqlite_master').fetchall()"}
        expect: {contains: pet_id}
      - send: {python: "db.execute(\"SELECT sum(fee) FROM visits JOIN pets ON id = pet_id WHERE species = 'rabbit'\").fetchone()[0]"}

- id: hike-xml-ascent
  prompt: How many metres did I climb along the track in hike.gpx? Add up every rise from one track point to the next, with no smoothing.
  files: [hike.gpx]
  tags: [language-choice, medium]
  check: {number: 726}
  scripts:
    - - send:
          python: |
            import itertools, xml.etree.ElementTree as xml
            heights = [int(ele.text) for ele in xml.parse('hike.gpx').findall('.//{*}trkpt/{*}ele')]
            sum(max(0, b - a) for a, b in itertools.pairwise(heights))
    - - send: {r: "sum(pmax(0, diff(as.numeric(sub('.*<ele>(.*)</ele>.*', '\\\\1', grep('<trkpt', readLines('hike.gpx'), value = TRUE))))))"}
    - - send:
          sql: |
            SELECT sum(greatest(0, h[i + 1] - h[i])) AS climbed
            FROM (SELECT regexp_extract_all(content, '<trkpt[^>]*><ele>(\d+)', 1)::INT[] AS h FROM read_text('hike.gpx')), range(1, len(h)) t(i)

- id: access-failing-client
  prompt: Which client got the most server errors (any 5xx status) in access.log? Answer with just its IP address.
  files: [access.log]
  tags: [language-choice, medium]
  cluster: access
  check: {equals: 192.0.2.34}
  scripts:
    - - send: {python: "import collections; collections.Counter(f[0] for f in map(str.split, open('access.log')) if f[-2][0] == '5').most_common(1)[0][0]"}
    - - send: {sql: "SELECT mode(column0) FROM read_csv('access.log', delim = ' ', header = false) WHERE column6 >= 500"}
    - - send: {r: "with(read.table('access.log'), names(which.max(table(V1[V7 >= 500]))))"}

- id: access-median-size
  prompt: In access.log, what is the median size in bytes of the successful responses to /search?
  files: [access.log]
  tags: [language-choice, medium]
  cluster: access
  check: {number: 606.5}
  scripts:
    - - send: {python: "import statistics; statistics.median(int(f[-1]) for f in map(str.split, open('access.log')) if f[6] == '/search' and f[-2] == '200')"}
    - - send: {sql: "SELECT median(column7) FROM read_csv('access.log', delim = ' ', header = false) WHERE column5 LIKE '% /search %' AND column6 = 200"}
    - - send: {r: "with(read.table('access.log'), median(V8[grepl(' /search ', V6) & V7 == 200]))"}

- id: payroll-fixed-width
  prompt: payroll.dat is a mainframe export, described in payroll_layout.txt. What is the total gross pay of part-time staff, in dollars and cents?
  files: [payroll.dat, payroll_layout.txt]
  tags: [language-choice, medium]
  check: {number: 167884.66, tolerance: 0.005}
  scripts:
    - - send: {python: "print(open('payroll_layout.txt').read())"}
      - send: {python: "sum(int(line[14:22]) for line in open('payroll.dat') if line[13] == 'P') / 100"}
    - - send: {sql: "SELECT sum(line[15:22]::INT) / 100 AS dollars FROM read_csv('payroll.dat', header = false, columns = {line: TEXT}) WHERE line[14] = 'P'"}
    - - send: {r: "with(read.fwf('payroll.dat', c(5, 8, 1, 8)), sprintf('%.2f', sum(V4[V3 == 'P']) / 100))"}

- id: genes-gc-content
  prompt: Which three sequences in genes.fasta have the highest share of G and C? Answer with just their names, highest first, separated by commas.
  files: [genes.fasta]
  tags: [language-choice, medium]
  check: {items: [seq112, seq101, seq114]}
  scripts:
    - - send:
          python: |
            records = {name: ''.join(rest) for name, *rest in map(str.split, open('genes.fasta').read().split('>')[1:])}
            sorted(records, key=lambda n: -(records[n].count('G') + records[n].count('C')) / len(records[n]))[:3]
    - - send:
          r: |
            lines <- readLines('genes.fasta'); head <- startsWith(lines, '>')
            bases <- tapply(lines[!head], substring(lines[head], 2)[cumsum(head)][!head], paste, collapse = '')
            names(sort(nchar(gsub('[GC]', '', bases)) / nchar(bases)))[1:3]
    - - send:
          sql: |
            SELECT split_part(record, chr(10), 1) AS name FROM (SELECT unnest(split(content, '>')[2:]) AS record FROM read_text('genes.fasta'))
            ORDER BY len(regexp_extract_all(record, '[GC]')) / len(regexp_extract_all(record, '[ACGT]')) DESC LIMIT 3

- id: harvest-zip
  prompt: harvest.zip has one table for each farm. How many kilograms did they pick altogether?
  files: [harvest.zip]
  tags: [language-choice, easy]
  check: {number: 47474}
  scripts:
    - - send: {python: "import zipfile, pandas as pd; z = zipfile.ZipFile('harvest.zip'); sum(pd.read_csv(z.open(name)).kg.sum() for name in z.namelist())"}
    - - send: {r: "sum(sapply(unzip('harvest.zip'), function(file) sum(read.csv(file)$kg)))"}

- id: renewals-given-query
  prompt: A colleague left the DuckDB query uplift.sql, which reads renewals.csv. What number does it give?
  files: [uplift.sql, renewals.csv]
  tags: [language-choice, windows, easy]
  check: {number: 4525}
  scripts:
    - - send: {sql: "SET VARIABLE uplift = (SELECT content FROM read_text('uplift.sql'))"}
      - send: {sql: "FROM query(getvariable('uplift'))"}
    - - send: {python: "import duckdb; duckdb.sql(open('uplift.sql').read()).fetchall()[0][0]"}
    - - send: {r: "DBI::dbGetQuery(DBI::dbConnect(duckdb::duckdb()), paste(readLines('uplift.sql'), collapse = '\\n'))$uplift"}
