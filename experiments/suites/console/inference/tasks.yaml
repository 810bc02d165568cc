- id: flats-predict-rent
  prompt: Fit a least-squares straight line for rent against area in flats.csv. What rent does it predict for 85 square metres? Give two decimals.
  files: [flats.csv]
  tags: [statistics, easy]
  cluster: flats
  check: {number: 1073.2457, tolerance: 0.01}
  scripts:
    - - send: {r: "unname(predict(lm(rent ~ area_m2, read.csv('flats.csv')), list(area_m2 = 85)))"}
    - - send: {python: "import numpy as np, pandas as pd; f = pd.read_csv('flats.csv'); np.polyval(np.polyfit(f.area_m2, f.rent, 1), 85)"}
    - - send: {sql: "SELECT regr_intercept(rent, area_m2) + 85 * regr_slope(rent, area_m2) AS rent FROM 'flats.csv'"}

- id: flats-floor-effect
  prompt: In flats.csv, how much does rent rise for each floor, holding area fixed? Use ordinary linear regression with an intercept, and give two decimals.
  files: [flats.csv]
  tags: [statistics, language-choice, medium]
  cluster: flats
  check: {number: 32.6514, tolerance: 0.006}
  scripts:
    - - send: {r: "coef(lm(rent ~ area_m2 + floor, read.csv('flats.csv')))['floor']"}
    - - send: {python: "import numpy as np, pandas as pd; f = pd.read_csv('flats.csv'); np.linalg.lstsq(f[['floor', 'area_m2']].assign(one=1), f.rent, rcond=None)[0][0]"}
    - - send:
          sql: |
            SELECT (covar_pop(rent, floor) * var_pop(area_m2) - covar_pop(rent, area_m2) * covar_pop(floor, area_m2))
              / (var_pop(floor) * var_pop(area_m2) - covar_pop(floor, area_m2) ^ 2) AS effect FROM 'flats.csv'

- id: yields-welch
  prompt: Compare the two fertilisers in yields.csv with a t-test that does not assume equal variances. What is the absolute value of t, to three decimals?
  files: [yields.csv]
  tags: [statistics, language-choice, medium]
  check: {number: 1.6724, tolerance: 0.0006}
  scripts:
    - - send: {r: "abs(t.test(crop_kg ~ fertiliser, read.csv('yields.csv'))$statistic)"}
    - - send:
          python: |
            import pandas as pd
            groups = pd.read_csv('yields.csv').groupby('fertiliser').crop_kg
            abs(groups.mean().diff().iloc[-1]) / (groups.sem() ** 2).sum() ** 0.5
    - - send: {sql: "SELECT (max(m) - min(m)) / sqrt(sum(v)) AS t FROM (SELECT avg(crop_kg) m, var_samp(crop_kg) / count(*) v FROM 'yields.csv' GROUP BY fertiliser)"}

- id: travel-chi-square
  prompt: Does the way people travel depend on their town, in travel.csv? Give me just Pearson's chi-squared statistic, to two decimals.
  files: [travel.csv]
  tags: [statistics, language-choice, medium]
  check: {number: 28.2039, tolerance: 0.006}
  scripts:
    - - send: {r: "chisq.test(table(read.csv('travel.csv')))$statistic"}
    - - send: {python: "import pandas as pd, scipy.stats; t = pd.read_csv('travel.csv'); scipy.stats.chi2_contingency(pd.crosstab(t.town, t['mode'])).statistic"}
    - - send:
          sql: |
            SELECT sum((n - e) ^ 2 / e) AS statistic FROM (
              SELECT n, sum(n) OVER (PARTITION BY town) * sum(n) OVER (PARTITION BY mode) / sum(n) OVER () AS e
              FROM (SELECT town, mode, count(*) AS n FROM 'travel.csv' GROUP BY ALL))

- id: wines-rank-correlation
  prompt: What is Spearman's correlation between price and rating in wines.csv, with tied values sharing their average rank? Give three decimals.
  files: [wines.csv]
  tags: [statistics, easy]
  check: {number: 0.5056, tolerance: 0.0006}
  scripts:
    - - send: {python: "import pandas as pd; pd.read_csv('wines.csv').corr('spearman').price.rating"}
    - - send: {r: "with(read.csv('wines.csv'), cor(price, rating, method = 'spearman'))"}
    - - send:
          sql: |
            SELECT corr(p, r) FROM (
              SELECT rank() OVER (ORDER BY price) + count(*) OVER (ORDER BY price) AS p,
                     rank() OVER (ORDER BY rating) + count(*) OVER (ORDER BY rating) AS r FROM 'wines.csv')

- id: pumps-survival
  prompt: >-
    pumps.csv says how many months we watched each pump, and whether it then failed (1) or was still working (0). What is
    the Kaplan-Meier estimate of the chance that a pump lasts beyond 36 months? Give a fraction with three decimals.
  files: [pumps.csv]
  tags: [statistics, hard]
  check: {number: 0.3763, tolerance: 0.0006}
  scripts:
    - - send:
          python: |
            import pandas as pd
            by_month = pd.read_csv('pumps.csv').groupby('months').failed
            (1 - by_month.sum() / by_month.size().iloc[::-1].cumsum()).loc[:36].prod()
    - - send: {r: "with(read.csv('pumps.csv'), prod(sapply(1:36, function(m) 1 - sum(failed[months == m]) / sum(months >= m))))"}
    - - send:
          sql: |
            SELECT product(1 - hazard) FROM (
              SELECT months, sum(failed) / sum(count(*)) OVER (ORDER BY months DESC) AS hazard FROM 'pumps.csv' GROUP BY months)
            WHERE months <= 36

- id: households-weighted-median
  prompt: Each row of households.csv stands for as many households as its weight says. What is the lowest income that at least half of all households do not exceed?
  files: [households.csv]
  tags: [statistics, windows, medium]
  check: {number: 69591}
  scripts:
    - - send: {sql: "SELECT income FROM 'households.csv' QUALIFY 2 * sum(weight) OVER (ORDER BY income) >= sum(weight) OVER () ORDER BY income LIMIT 1"}
    - - send: {python: "import pandas as pd; h = pd.read_csv('households.csv').sort_values('income'); h[2 * h.weight.cumsum() >= h.weight.sum()].income.min()"}
    - - send: {r: "with(read.csv('households.csv'), quantile(rep(income, weight), 0.5, type = 1))"}
