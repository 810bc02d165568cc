-- What an explanation needs of each call. activity.py fills in the names in braces.
WITH read AS (
    SELECT hash(trial_id) AS key, step, coalesce(server_tool, tool) AS tool, tool AS shown_tool,
        server_tool NOT NULL AS is_servers, outcome, coalesce(server_arguments, arguments) AS arguments,
        coalesce(given, output, '') AS result, strlen(coalesce(output, '')) AS sent_chars, display_only,
        outcome IN ('exception', 'worker_died') OR starts_with(outcome, 'rejected') AS has_failed,
        if(has_failed, coalesce(printed, output, ''), NULL) AS error_text,
        -- Its start, without the warnings that come before the error itself.
        regexp_replace(rtrim(left(error_text, 2000), chr(10)), '(?im)^(?:\w+ )?warn(?:ing)?\b.*\n', '', 'g') AS error_start
    FROM {calls}
), errors AS (
    -- One line stands for an error: a traceback's last exception, else the first line that says that something failed.
    SELECT *, if(has_failed, left(trim(coalesce(
        if(contains(error_text, 'File "'),
            regexp_extract_all(right(error_text, 4000), '(?m)^[\w.]*(?:Error|Exception|Interrupt|Exit)\b.*')[-1], NULL),
        nullif(regexp_extract(error_start, '(?im)^.*(?:error|fail|not found|cannot|invalid|denied).{8,}'), ''),
        regexp_extract(error_start, '^(?:Exit code \d+\n)?\s*(.*)', 1)
    )), 300), NULL) AS error_line
    FROM read
)
SELECT key, step, tool, shown_tool, is_servers, outcome, has_failed,
    left(arguments, 200) AS arguments, hash(tool, arguments) AS signature,
    if(display_only, 0, strlen(result)) AS chars,
    -- Clients say in a result that they have refused, filed or cut it.
    CASE
        WHEN strlen(result) > 40 AND regexp_matches(left(result, 200),
            '^(?:Error: )?(?:result|File content|MCP tool).{0,100} exceeds maximum allowed|^<persisted-output>|^Warning: truncated output')
        THEN greatest(sent_chars, try_cast(replace(regexp_extract(result, '\(([\d,]+) characters\)', 1), ',', '') AS BIGINT),
            4 * try_cast(regexp_extract(left(result, 200), '\((?:original token count: )?(\d+)(?: tokens)?\)', 1) AS BIGINT),
            (1024 * try_cast(regexp_extract(left(result, 200), '\(([\d.]+)KB\)', 1) AS DOUBLE))::BIGINT)
        WHEN chars > {oversized} OR contains(result, ' truncated…') AND regexp_matches(result, '…\d+ \w+ truncated…')
        THEN greatest(sent_chars, chars)
    END AS oversized_chars,
    regexp_replace(error_line, '</?tool_use_error>', '', 'g') AS error, error_line AS exact_error,
    -- Errors are alike if they differ only in numbers, ids, paths and quoted values.
    if(has_failed, left(regexp_replace(error,
        '\B''[^'']*''\B|(?:\w+:/|[~.\w-]*)/[\w.~/?=&%-]+|[\w.-]*\d[\w-]*(?:[.,:]\d+)*', '…', 'g'
    ), 100), NULL) AS error_kind,
    -- A parameter's value is kept if it is one word, such as an action's name; of a command, the first words.
    [
        {'name': entry.key, 'value': CASE
            WHEN entry.key IN ('command', 'cmd')
            THEN nullif(regexp_extract(entry.value, '^(?:cd \S+ && )?([a-z][\w-]*(?: [a-z][a-z-]*\b){0,2})(?:\s|$)', 1), '')
            WHEN strlen(entry.value) < 25 AND regexp_full_match(entry.value, '[A-Za-z][A-Za-z_-]*') THEN entry.value
        END}
        FOR entry IN map_entries(try_cast(try_cast(errors.arguments AS JSON) AS MAP(VARCHAR, VARCHAR))) IF entry.value NOT NULL
    ] AS parameters
FROM errors
