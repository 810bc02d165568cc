-- What each study's latest run and search say of it, as a map by the study's name. `trials` repeats it in every row,
-- so that a DataFrame of trials holds what a decision needs.
WITH latest_run AS (
    SELECT DISTINCT ON (study) study, baseline,
        (config ->> 'margin')::DOUBLE AS margin, (config ->> 'recheck')::BOOL AS rechecks
    FROM _runs ORDER BY started_at DESC
), replaced AS (  -- wordings that were edited away, and have not run since
    SELECT study, list(variant) AS replaced FROM (
        SELECT study, variant FROM (
            SELECT study, started_at, unnest(replaces) AS variant, true AS is_replaced FROM _runs
            UNION ALL SELECT study, started_at, unnest(arms).variant, false FROM _runs
        ) GROUP BY ALL HAVING arg_max(is_replaced, (started_at, NOT is_replaced))
    ) GROUP BY study
), search AS (
    SELECT study, arg_max(command, started_at) AS search, bool_or(study = tuning_study) AS tuning,
        max(earlier_looks) AS earlier_looks
    FROM _searches GROUP BY study
)
SELECT map(coalesce(list(study), []), coalesce(list(settings), []))
FROM (FROM latest_run FULL JOIN replaced USING (study) FULL JOIN search USING (study)) AS settings
