-- How many deliveries went to zones whose average time is above 55 minutes?
SELECT sum(n) FROM (
    SELECT zone, count(*) AS n
    FROM 'delivery.csv'
    WHERE avg(minutes) > 55
    GROUP BY zone
)
