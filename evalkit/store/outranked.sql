-- Rows that `trials` leaves out: errors that were tried again, the second result of two runs that raced, and the
-- copies that exist between a compaction's write and its deletes. They are few, so views can afford an anti join.
-- A scored attempt ranks first, then one whose grading alone failed, then the latest other error, and last
-- one that a regrade has set aside.
SELECT _file, _row, row_number() OVER (PARTITION BY attempt_id ORDER BY _file, _row) > 1 AS is_copy
FROM _attempts
WHERE hash(trial_id) IN (SELECT hash(trial_id) AS id FROM _attempts GROUP BY id HAVING count(*) > 1)
QUALIFY row_number() OVER (
    PARTITION BY trial_id
    ORDER BY ({is_set_aside})::INT, status = 'error', CASE WHEN status = 'error' AND grader IS NULL THEN -attempt END NULLS FIRST,
        finished_at, attempt_id, _file, _row
) > 1
