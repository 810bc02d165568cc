-- The public views, over one `_TABLE` view for each folder of Parquet files.

-- Rows that `trials` leaves out: errors that were tried again, the second result of two runs that raced, and the
-- copies that exist between a compaction's write and its deletes. They are few, so views can afford an anti join.
CREATE OR REPLACE TEMP TABLE _outranked AS
SELECT _file, _row, row_number() OVER (PARTITION BY attempt_id ORDER BY _file, _row) > 1 AS is_copy
FROM _attempts
WHERE hash(trial_id) IN (SELECT hash(trial_id) AS id FROM _attempts GROUP BY id HAVING count(*) > 1)
QUALIFY row_number() OVER (
    PARTITION BY trial_id
    ORDER BY status = 'error', CASE WHEN status = 'error' THEN -attempt END, finished_at, attempt_id, _file, _row
) > 1;

CREATE OR REPLACE TEMP VIEW _latest AS
SELECT * EXCLUDE (_file, _row) FROM _attempts ANTI JOIN _outranked USING (_file, _row);

CREATE OR REPLACE TEMP VIEW attempts AS
SELECT * EXCLUDE (_file, _row, steps, transcript, grades, reply, kept_files)
FROM _attempts ANTI JOIN (FROM _outranked WHERE is_copy) USING (_file, _row);

CREATE OR REPLACE TEMP VIEW trials AS SELECT * EXCLUDE (steps, transcript, grades, reply, kept_files) FROM _latest;

CREATE OR REPLACE TEMP VIEW calls AS
SELECT * EXCLUDE (call), call.*
FROM (SELECT trial_id, study, variant, driver, model, client, task, repeat, unnest(steps) AS call FROM _latest);

CREATE OR REPLACE TEMP VIEW transcripts AS
SELECT trial_id, study, variant, driver, model, client, task, repeat, transcript FROM _latest;

CREATE OR REPLACE TEMP VIEW variants AS SELECT * EXCLUDE (_file, _row) FROM _variants ORDER BY created_at;

CREATE OR REPLACE TEMP VIEW runs AS SELECT * EXCLUDE (_file, _row) FROM _runs ORDER BY started_at;

CREATE OR REPLACE TEMP VIEW sent AS SELECT * EXCLUDE (_file, _row) FROM _sent;

CREATE OR REPLACE TEMP VIEW definitions AS SELECT DISTINCT * EXCLUDE (_file, _row) FROM _definitions;

CREATE OR REPLACE TEMP VIEW tasks AS
SELECT study, name AS task, any_value(parts ->> 'prompt') AS prompt FROM definitions WHERE kind = 'task' GROUP BY ALL;

-- A wording that was edited away cannot be run again, so its study does not wait for it.
CREATE OR REPLACE TEMP VIEW planned AS
SELECT study, arm.variant, arm.driver, arm.model, arm.client, task, max(repeats) AS repeats
FROM runs AS run, unnest(arms) AS a (arm), unnest(tasks) AS t (task)
WHERE NOT EXISTS (
    FROM (SELECT study, started_at, unnest(replaces) AS variant FROM runs) AS later
    WHERE later.study = run.study AND later.started_at > run.started_at AND later.variant = arm.variant
)
GROUP BY ALL;

CREATE OR REPLACE TEMP VIEW unfinished AS
WITH short AS (
    SELECT p.* FROM planned AS p
    LEFT JOIN (
        SELECT study, variant, driver, model, client, task, count(*) AS done
        FROM trials WHERE status != 'error' GROUP BY ALL
    ) AS t
        ON p.study = t.study AND p.variant = t.variant AND p.driver = t.driver AND p.task = t.task
        AND p.model IS NOT DISTINCT FROM t.model AND p.client IS NOT DISTINCT FROM t.client
    WHERE coalesce(done, 0) < repeats
)
SELECT p.*, coalesce(t.status, 'missing') AS status, t.reason
FROM (SELECT * EXCLUDE (repeats), unnest(range(repeats)) AS repeat FROM short) AS p
LEFT JOIN trials AS t
    ON p.study = t.study AND p.variant = t.variant AND p.driver = t.driver AND p.task = t.task
    AND p.repeat = t.repeat AND p.model IS NOT DISTINCT FROM t.model AND p.client IS NOT DISTINCT FROM t.client
WHERE t.status IS NULL OR t.status = 'error';
