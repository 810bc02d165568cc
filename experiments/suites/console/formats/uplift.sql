SELECT sum(change) AS uplift
FROM (
    SELECT fee - lag(fee) OVER (PARTITION BY customer ORDER BY year) AS change
    FROM 'renewals.csv'
    QUALIFY count(*) OVER (PARTITION BY customer) >= 3
)
