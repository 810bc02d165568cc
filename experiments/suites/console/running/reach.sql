WITH RECURSIVE reached(person) AS (
    SELECT 1::BIGINT
    UNION ALL
    SELECT refers_to FROM reached JOIN 'referrals.csv' USING (person)
)
SELECT count(DISTINCT person) AS people FROM reached
