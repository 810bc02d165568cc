-- The public views. `views.py` declares each when it is first used, and supplies what they read: a `_TABLE` for each
-- folder of Parquet files, `_accounts`, `_of(study)` (see studies.sql), `_outranked` (see outranked.sql) and `_latest`,
-- which has the attempt that counts for each trial, with its latest grading.

CREATE VIEW _distinct AS
SELECT * EXCLUDE (_file, _row) FROM _attempts ANTI JOIN (FROM _outranked WHERE is_copy) USING (_file, _row);

CREATE VIEW attempts AS
SELECT * EXCLUDE (steps, transcript, grades, reply, kept_files, state, setup_values, task_tools, programs, token_sources)
FROM _distinct;

CREATE VIEW searches AS SELECT * EXCLUDE (_file, _row) FROM _searches;

CREATE VIEW trials AS
SELECT * EXCLUDE (steps, transcript, grades, reply, kept_files, state, setup_values, task_tools, programs, token_sources),
    coalesce(len(redraw_causes), 0) AS redraws,
    coalesce(len([cause FOR cause IN redraw_causes IF cause NOT IN {never_the_agents}]), 0) AS suspect_redraws,
    [grade."check" FOR grade IN grades IF NOT grade.passed] AS failed_checks,
    coalesce(list_bool_or([grade.critical AND NOT grade.passed FOR grade IN grades]), false) AS critical_failure,
    coalesce(list_bool_or([grade.critical FOR grade IN grades]), false) AS has_critical_check,
    [grade.reason FOR grade IN grades IF NOT grade.passed AND (grade.critical OR grade."check" = 'not_called')][1]
        AS failed_check_reason,
    coalesce(list_bool_or([
        grade."check" NOT IN {checks_on_calls} AND grade."check" NOT IN ('lacks', 'no_file') FOR grade IN grades
    ]), false) AS has_result_check,  -- a check that a trial cannot pass without getting a result
    array_to_string([concat(coalesce(call.server_tool, call.tool), ': ', call.outcome) FOR call IN steps], chr(10))
        AS call_outcomes,
    -- Each error is one line. A long one keeps its start and its end, since a traceback names its fault last.
    array_to_string([
        concat(error.tool, ': ', trim(regexp_replace(
            if(len(error.text) > 240, left(error.text, 80) || ' … ' || right(error.text, 160), error.text), '\s+', ' ', 'g'
        )))
        FOR error IN [
            {{'tool': coalesce(call.server_tool, call.tool), 'text': coalesce(call.printed, call.output)}}
            FOR call IN steps IF call.outcome IN ('exception', 'worker_died')
        ]
    ], chr(10)) AS call_errors,
    coalesce(list_contains(_of(study).replaced, variant), false) AS replaced,
    _of(study).baseline AS study_baseline,
    _of(study).margin AS study_margin,
    coalesce(_of(study).rechecks, false) AS study_rechecks,
    _of(study).search AS study_search,
    coalesce(_of(study).tuning, false) AS tuning,
    coalesce(_of(study).earlier_looks, 0) AS earlier_looks
FROM _latest;

CREATE VIEW calls AS
SELECT * EXCLUDE (call), call.*
FROM (SELECT trial_id, study, variant, driver, model, client, task, repeat, recheck, unnest(steps) AS call FROM _latest);

CREATE VIEW token_sources AS
SELECT * EXCLUDE (source), source.* FROM (
    SELECT trial_id, study, variant, driver, model, client, task, repeat, recheck, unnest(token_sources) AS source
    FROM _latest
);

CREATE VIEW transcripts AS
SELECT trial_id, study, variant, driver, model, client, task, repeat, recheck, transcript FROM _latest;

CREATE VIEW evidence AS
SELECT trial_id, attempt_id, study, variant, driver, model, client, task, repeat, reply, kept_files, not_kept,
    state, setup_values, task_tools, programs
FROM _latest;

CREATE VIEW grades AS
SELECT * EXCLUDE (grade), grade.*
FROM (SELECT trial_id, study, variant, driver, model, client, task, repeat, recheck, unnest(grades) AS grade FROM _latest);

CREATE VIEW tool_choices AS
SELECT trial_id, study, variant, driver, model, client, task, repeat, recheck, number, "check", passed, failure,
    expected_tool, called_tool, wrong_arguments
FROM grades WHERE "check" IN ('first_call', 'called');

CREATE VIEW gradings AS
SELECT *, row_number() OVER (PARTITION BY attempt_id ORDER BY is_regrade, graded_at) AS grading
FROM (
    SELECT study, attempt_id, trial_id, run_id, finished_at AS graded_at,
        status, passed, failure, reason, answer, grader, judge, judge_cost_usd, grades, metrics, ending,
        false AS is_regrade
    FROM _distinct WHERE status IN ('passed', 'failed') OR grader NOT NULL
    UNION ALL BY NAME
    SELECT * EXCLUDE (_file, _row), true AS is_regrade FROM _regrades
);

-- As in spending.py, a run without any account has spent what its stored trials cost.
CREATE VIEW spending AS
SELECT study, run_id, coalesce(sum(spent_usd), sum(cost)) AS spent_usd, coalesce(sum(assumed_usd), 0) AS assumed_usd,
    coalesce(sum(reserved_usd), 0) AS reserved_usd, coalesce(sum(cost), 0) AS stored_usd
FROM (
    FROM _accounts
    UNION ALL BY NAME SELECT study, run_id, coalesce(cost_usd + judge_cost_usd, cost_usd, judge_cost_usd) AS cost
    FROM _distinct WHERE reused_from IS NULL
    UNION ALL BY NAME SELECT study, run_id, judge_cost_usd AS cost FROM _regrades
)
GROUP BY study, run_id HAVING count(spent_usd) + count(cost) > 0;

CREATE VIEW variants AS SELECT * EXCLUDE (_file, _row) FROM _variants ORDER BY created_at;

CREATE VIEW runs AS SELECT * EXCLUDE (_file, _row) FROM _runs ORDER BY started_at;

CREATE VIEW sent AS SELECT * EXCLUDE (_file, _row) FROM _sent;

CREATE VIEW drafts AS SELECT * EXCLUDE (_file, _row) FROM _drafts ORDER BY study, draft;

CREATE VIEW steps AS SELECT * EXCLUDE (_file, _row) FROM _steps ORDER BY study, step;

CREATE VIEW sentences AS SELECT * EXCLUDE (_file, _row) FROM _sentences;

CREATE VIEW definitions AS SELECT DISTINCT * EXCLUDE (_file, _row) FROM _definitions;

CREATE VIEW tasks AS
SELECT study, name AS task, any_value(parts ->> 'prompt') AS prompt FROM definitions WHERE kind = 'task' GROUP BY ALL;

-- A wording that was edited away cannot be run again, so its study does not wait for it.
CREATE VIEW planned AS
SELECT study, arm.variant, arm.driver, arm.model, arm.client, task, max(repeats) AS repeats
FROM runs AS run, unnest(arms) AS a (arm), unnest(tasks) AS t (task)
WHERE NOT EXISTS (
    FROM (SELECT study, started_at, unnest(replaces) AS variant FROM runs) AS later
    WHERE later.study = run.study AND later.started_at > run.started_at AND later.variant = arm.variant
)
GROUP BY ALL;

-- Counting trials by one hash is twice as fast as by their six text columns.
CREATE VIEW unfinished AS
WITH short AS MATERIALIZED (
    SELECT planned.* FROM planned
    LEFT JOIN (
        SELECT hash(study, variant, driver, model, client, task) AS cell, count(*) AS done
        FROM trials WHERE status != 'error' AND NOT recheck GROUP BY cell
    ) ON cell = hash(study, variant, driver, model, client, task)
    WHERE coalesce(done, 0) < repeats
)
SELECT p.*, coalesce(t.status, 'missing') AS status, t.reason
FROM (SELECT * EXCLUDE (repeats), unnest(range(repeats)) AS repeat FROM short) AS p
LEFT JOIN trials AS t
    ON p.study = t.study AND p.variant = t.variant AND p.driver = t.driver AND p.task = t.task
    AND p.repeat = t.repeat AND p.model IS NOT DISTINCT FROM t.model AND p.client IS NOT DISTINCT FROM t.client
WHERE t.status IS NULL OR t.status = 'error';
