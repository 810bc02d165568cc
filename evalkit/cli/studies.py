"""`evalkit studies`."""

from evalkit.cli.options import store_parser

_QUERY = """
SELECT study, "last run (UTC)", variants, tasks, coalesce(trials, 0) AS trials, coalesce(unfinished, 0) AS unfinished,
    coalesce(driver, '') AS driver, coalesce(printf('$%.4f', cost), '') AS spent
FROM (SELECT study, max(started_at) AS "last run (UTC)" FROM runs GROUP BY ALL)
FULL JOIN (
    SELECT study, count(*) AS trials, string_agg(DISTINCT coalesce(model, driver), ', ') AS driver
    FROM trials GROUP BY ALL
) USING (study)
LEFT JOIN (SELECT study, count(*) AS variants FROM variants GROUP BY ALL) USING (study)
LEFT JOIN (SELECT study, count(*) AS tasks FROM tasks GROUP BY ALL) USING (study)
LEFT JOIN (SELECT study, sum(spent_usd) AS cost FROM spending GROUP BY ALL) USING (study)
LEFT JOIN (SELECT study, count(*) AS unfinished FROM unfinished GROUP BY ALL) USING (study)
ORDER BY 2
"""


def main(arguments: list[str]) -> int:
    options = store_parser("studies", default_study="all of them").parse_args(arguments)

    from evalkit.cli.tables import print_table
    from evalkit.store.damage import warn_of_damage
    from evalkit.store.reading import are_lost, lost_settings
    from evalkit.store.results import load

    results = load(options.results, options.study)
    for study in results.studies:
        if are_lost(results.root, study, "runs"):
            warn_of_damage(lost_settings(results.root, study, "runs"))
    rows = results.rows(_QUERY)
    if rows:
        print_table(list(rows[0]), (list(row.values()) for row in rows))
    else:
        print("The store has no studies yet.")
    return 0
