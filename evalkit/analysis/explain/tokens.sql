-- Each trial's tokens by source, over the tables of activity.py and `measured`. tokens.py fills in the names in braces.

-- A trial without a count for each request is estimated, if its calls are known.
CREATE TEMP TABLE counted AS
SELECT trial, arm, calls, cost_usd, input_tokens, output_tokens, first_input_tokens,
    coalesce(cached_tokens, 0) AS cached_tokens, coalesce(turns, calls + 1) AS turns,
    coalesce(trials.subagent_tokens, 0) AS subagent_tokens, trial NOT IN (SELECT trial FROM measured) AS is_estimated
FROM trials
WHERE NOT is_estimated
    OR input_tokens > 0 AND output_tokens NOT NULL AND (calls = 0 OR trial IN (SELECT trial FROM calls));

-- How many later requests carried each result, with the calls spread evenly over the turns. A log without any count
-- for a request has results whole that its client cut to about 48,000 characters.
CREATE TEMP VIEW carried AS
SELECT trial, counted.arm, tool, is_servers, is_estimated, if(first_input_tokens IS NULL, least(chars, 48000), chars) AS chars,
    (turns - 1) * greatest(0, counted.calls - step + 1) / greatest(counted.calls, 1) AS carried
FROM calls JOIN counted USING (trial);

CREATE TEMP TABLE sources AS
WITH added AS MATERIALIZED (
    SELECT trial, 'results' AS kind, tool, sum(carried.chars * carried) / {bytes_per_token} AS weight
    FROM carried WHERE is_estimated GROUP BY ALL
    UNION ALL SELECT trial, 'output', NULL, output_tokens * (turns - 1) / 2 + 1e-9 FROM counted WHERE is_estimated
), starts AS MATERIALIZED (
    SELECT *, if(turns = 1, input_tokens, least(input_tokens, coalesce(
        first_input_tokens * turns, greatest(input_tokens - weights, input_tokens / 10)
    ))) AS start
    FROM counted JOIN (SELECT trial, sum(weight) AS weights FROM added GROUP BY trial) USING (trial)
)
SELECT trial, kind, tool, input_tokens, cached_tokens, output_tokens FROM measured
UNION ALL SELECT trial, 'start', NULL, start, least(start, cached_tokens), 0 FROM starts
UNION ALL SELECT trial, kind, tool, (input_tokens - start) * weight / weights,
    greatest(0, cached_tokens - start) * weight / weights, if(kind = 'output', output_tokens, 0)
FROM added JOIN starts USING (trial);

-- A trial's cost is split by what its tokens weigh at their prices. Subagents take a share by their tokens.
CREATE TEMP VIEW mean_sources AS
WITH weighed AS (
    SELECT trial, kind, tool, input_tokens + output_tokens AS tokens,
        {fresh} * (input_tokens - cached_tokens) + {cached} * cached_tokens + {output} * output_tokens AS weight
    FROM sources
), rates AS (
    SELECT trial, arm, cost_usd * tokens / (tokens + subagent_tokens) / nullif(weight, 0) AS usd_per_weight,
        count(*) OVER (PARTITION BY arm) AS trials, count(cost_usd) OVER (PARTITION BY arm) AS priced
    FROM counted JOIN (SELECT trial, sum(tokens) AS tokens, sum(weight) AS weight FROM weighed GROUP BY trial) USING (trial)
)
SELECT arm, kind, tool, sum(tokens) / any_value(trials) AS tokens, sum(weight * usd_per_weight) / any_value(priced) AS usd
FROM weighed JOIN rates USING (trial) GROUP BY arm, kind, tool HAVING sum(tokens) >= 0.5;

CREATE TEMP VIEW totals AS
SELECT arm, count(*) AS trials, count_if(is_estimated)::BIGINT AS estimated, avg(tokens) AS tokens, avg(cost_usd) AS usd,
    avg(turns) AS turns, avg(subagent_tokens) AS subagent_tokens
FROM counted JOIN (SELECT trial, sum(input_tokens + output_tokens) AS tokens FROM sources GROUP BY trial) USING (trial)
GROUP BY arm;
