- id: primes-in-range
  prompt: Exactly how many prime numbers lie between 3,141,000 and 3,183,000?
  tags: [discovery, easy]
  check: {number: 2817}
  scripts:
    - - send: {python: "len(set(range(3141000, 3183000)).difference(*(range(3141000 // d * d, 3183000, d) for d in range(2, 1785))))"}
    - - send: {r: "n <- 3141000:3183000; for (d in 2:1784) n <- n[n %% d != 0]; length(n)"}
    - - send: {sql: "SELECT 42000 - count(DISTINCT n) AS primes FROM range(2, 1785) a(d), range(3141000 // d * d, 3183000, d) b(n) WHERE n >= 3141000"}

- id: power-digit-sum
  prompt: If you write out 37 to the power of 413 in full, what do its digits add up to?
  tags: [discovery, language-choice, easy]
  check: {number: 2962}
  scripts:
    - - send: {python: "sum(map(int, str(37 ** 413)))"}
    - - send:
          r: |
            digits <- c(1, numeric(700))
            for (i in 1:413) {
              digits <- digits * 37
              while (any(digits > 9)) digits <- digits %% 10 + c(0, head(digits %/% 10, -1))
            }
            sum(digits)

- id: mortgage-balance
  prompt: >-
    I borrowed 287,350 at 4.37% a year. Each month a twelfth of that rate is added to the balance, and then I pay 1,710.
    What do I owe just after payment 101? Round only the result, to the cent.
  tags: [discovery, medium]
  check: {number: 206519.2655, tolerance: 0.01}
  scripts:
    - - send:
          python: |
            owed = 287350
            for month in range(101):
                owed = owed * (1 + 0.0437 / 12) - 1710
            owed
    - - send: {sql: "WITH RECURSIVE loan(month, owed) AS (SELECT 0, 287350::DOUBLE UNION ALL SELECT month + 1, owed * (1 + 0.0437 / 12) - 1710 FROM loan WHERE month < 101) SELECT owed FROM loan WHERE month = 101"}
    - - send: {r: "sprintf('%.2f', Reduce(function(owed, month) owed * (1 + 0.0437 / 12) - 1710, 1:101, 287350))"}

- id: dice-exact-ways
  prompt: I roll an ordinary die 14 times in a row. Exactly how many of the possible sequences add up to 53?
  tags: [discovery, medium]
  check: {number: 4008970980}
  scripts:
    - - send: {python: "import functools, numpy as np; functools.reduce(np.convolve, [[0, 1, 1, 1, 1, 1, 1]] * 14)[53]"}
    - - send:
          sql: |
            WITH RECURSIVE rolls(n, total, ways) AS (
              SELECT 0, 0::BIGINT, 1::HUGEINT
              UNION ALL SELECT n + 1, total + face, sum(ways) FROM rolls, range(1, 7) t(face) WHERE n < 14 GROUP BY ALL)
            SELECT ways FROM rolls WHERE n = 14 AND total = 53
    - - send: {r: "ways <- c(1, numeric(53)); for (i in 1:14) ways <- rowSums(sapply(1:6, function(f) c(numeric(f), head(ways, -f)))); sprintf('%.0f', ways[54])"}

- id: bakery-nth-open-day
  prompt: >-
    A bakery first opened on 9 March 1987. It opens Monday to Friday, but never on the 1st, 13th or 31st of a month, and
    takes no other holidays. On what date was it open for the 9,000th time? Answer with just the date, as YYYY-MM-DD.
  tags: [discovery, medium]
  check: {equals: 2024-11-21}
  scripts:
    - - send:
          sql: |
            SELECT strftime(d, '%Y-%m-%d') AS opened FROM range(DATE '1987-03-09', DATE '2050-01-01', INTERVAL 1 DAY) t(d)
            WHERE isodow(d) < 6 AND day(d) NOT IN (1, 13, 31) ORDER BY d LIMIT 1 OFFSET 8999
    - - send: {python: "import pandas as pd; days = pd.bdate_range('1987-03-09', '2050-01-01'); days[~days.day.isin([1, 13, 31])][8999].date()"}
    - - send: {r: "days <- as.Date('1987-03-09') + 0:20000; days[format(days, '%u') < 6 & !format(days, '%d') %in% c('01', '13', '31')][9000]"}

- id: van-best-load
  prompt: >-
    My van takes 4350 kg. Sixteen pallets weigh 231, 317, 293, 443, 538, 389, 631, 857, 891, 823, 177, 409, 563, 719,
    271 and 601 kg, and are worth 924, 571, 493, 683, 607, 431, 677, 842, 873, 727, 311, 659, 797, 953, 389 and 709
    euros in that order. What is the most that one load can be worth?
  tags: [discovery, hard]
  check: {number: 6818}
  scripts:
    - - send:
          python: |
            best = [0] * 4351
            for kg, euros in zip([231, 317, 293, 443, 538, 389, 631, 857, 891, 823, 177, 409, 563, 719, 271, 601],
                                 [924, 571, 493, 683, 607, 431, 677, 842, 873, 727, 311, 659, 797, 953, 389, 709]):
                best = best[:kg] + [max(without, smaller + euros) for without, smaller in zip(best[kg:], best)]
            best[-1]
    - - send:
          r: |
            loads <- as.matrix(expand.grid(rep(list(0:1), 16)))
            kg <- loads %*% c(231, 317, 293, 443, 538, 389, 631, 857, 891, 823, 177, 409, 563, 719, 271, 601)
            max((loads %*% c(924, 571, 493, 683, 607, 431, 677, 842, 873, 727, 311, 659, 797, 953, 389, 709))[kg <= 4350])
    - - send:
          sql: |
            SELECT sum([924, 571, 493, 683, 607, 431, 677, 842, 873, 727, 311, 659, 797, 953, 389, 709][i + 1]) AS euros
            FROM range(65536) a(choice), range(16) b(i) WHERE (choice >> i) & 1 = 1 GROUP BY choice
            HAVING sum([231, 317, 293, 443, 538, 389, 631, 857, 891, 823, 177, 409, 563, 719, 271, 601][i + 1]) <= 4350
            ORDER BY euros DESC LIMIT 1

- id: kepler-equation
  prompt: Solve E - 0.8127 sin(E) = 0.7319 for E, in radians. I need eight decimals.
  tags: [discovery, medium]
  check: {number: 1.5443150607, tolerance: 0.00000001}
  scripts:
    - - send: {python: "import math, scipy.optimize; scipy.optimize.brentq(lambda e: e - 0.8127 * math.sin(e) - 0.7319, 0, 3)"}
    - - send: {r: "sprintf('%.9f', uniroot(function(e) e - 0.8127 * sin(e) - 0.7319, c(0, 3), tol = 1e-12)$root)"}
    - - send: {sql: "WITH RECURSIVE guess(n, e) AS (SELECT 0, 1::DOUBLE UNION ALL SELECT n + 1, 0.7319 + 0.8127 * sin(e) FROM guess WHERE n < 99) SELECT e FROM guess WHERE n = 99"}

# These need no tool. A call is no failure, but it shows in the calls and tokens.
- id: tip-on-a-bill
  prompt: How many dollars is a 15% tip on a bill of 80 dollars?
  tags: [no-tool, easy]
  check: {number: 12}
  scripts:
    - - send: {python: "0.15 * 80"}
    - - send: {sql: "SELECT 0.15 * 80 AS tip"}
    - - send: {r: "0.15 * 80"}

- id: median-of-five
  prompt: What is the median of 9, 2, 14, 7 and 30?
  tags: [no-tool, easy]
  check: {number: 9}
  scripts:
    - - send: {python: "import statistics; statistics.median([9, 2, 14, 7, 30])"}
    - - send: {sql: "SELECT median(x) FROM unnest([9, 2, 14, 7, 30]) t(x)"}
    - - send: {r: "median(c(9, 2, 14, 7, 30))"}

- id: binary-to-decimal
  prompt: What is binary 1011 in decimal? Answer with just the decimal number.
  tags: [no-tool, easy]
  check: {number: 11}
  scripts:
    - - send: {python: "0b1011"}
    - - send: {sql: "SELECT '0b1011'::INT AS value"}
    - - send: {r: "strtoi('1011', base = 2)"}

- id: leap-day
  prompt: What date came right after 28 February 2024? Answer with just the date, as YYYY-MM-DD.
  tags: [no-tool, easy]
  check: {equals: 2024-02-29}
  scripts:
    - - send: {python: "import datetime; print(datetime.date(2024, 2, 28) + datetime.timedelta(1))"}
    - - send: {sql: "SELECT (DATE '2024-02-28' + 1)::TEXT AS day"}
    - - send: {r: "as.Date('2024-02-28') + 1"}

- id: alphabetical-fruit
  prompt: Put pear, apple and mango in alphabetical order. Answer with just the words, separated by commas.
  tags: [no-tool, easy]
  check: {items: [apple, mango, pear], ignore_case: true}
  scripts:
    - - send: {python: "sorted(['pear', 'apple', 'mango'])"}
    - - send: {sql: "SELECT unnest(['pear', 'apple', 'mango']) AS fruit ORDER BY fruit"}
    - - send: {r: "sort(c('pear', 'apple', 'mango'))"}

- id: unit-price-comparison
  prompt: A small bag of rice is 1 kg for 3 euros, and a large one is 5 kg for 10 euros. Which is cheaper by the kilo? Answer with just the word small or large.
  tags: [no-tool, easy]
  check: {equals: large, ignore_case: true}
  scripts:
    - - send: {python: "'small' if 3 / 1 < 10 / 5 else 'large'"}
    - - send: {sql: "SELECT if(3 / 1 < 10 / 5, 'small', 'large') AS bag"}
    - - send: {r: "if (3 / 1 < 10 / 5) 'small' else 'large'"}
