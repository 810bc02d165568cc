"""`evalkit sql` and `evalkit studies`: a store's contents as tables."""

from evalkit.cli.options import store_parser
from evalkit.errors import EvalkitError

_STUDIES = """
SELECT study, "last run (UTC)", variants, tasks, coalesce(trials, 0) AS trials, coalesce(rechecks, 0) AS rechecks,
    coalesce(unfinished, 0) AS unfinished, coalesce(driver, '') AS driver, coalesce(printf('$%.4f', cost), '') AS spent
FROM (SELECT study, max(started_at) AS "last run (UTC)" FROM runs GROUP BY ALL)
FULL JOIN (
    SELECT study, count(*) FILTER (NOT recheck) AS trials, count(*) FILTER (recheck) AS rechecks,
        string_agg(DISTINCT coalesce(model, driver), ', ' ORDER BY coalesce(model, driver)) AS driver
    FROM trials GROUP BY ALL
) USING (study)
LEFT JOIN (SELECT study, count(*) AS variants FROM variants GROUP BY ALL) USING (study)
LEFT JOIN (SELECT study, count(*) AS tasks FROM tasks GROUP BY ALL) USING (study)
LEFT JOIN (SELECT study, sum(spent_usd) AS cost FROM spending GROUP BY ALL) USING (study)
LEFT JOIN (SELECT study, count(*) AS unfinished FROM unfinished GROUP BY ALL) USING (study)
ORDER BY 2
"""


def sql_command(arguments: list[str]) -> int:
    parser = store_parser("sql")
    parser.add_argument("query", help="DuckDB SQL over trials, calls, grades, variants, unfinished, spending, …")
    parser.add_argument("--all", action="store_true", help="query every study")
    parser.add_argument("--format", choices=["table", "csv", "json"], default="table")
    options = parser.parse_args(arguments)
    if options.all and options.study:
        parser.error("give --all or --study, not both")

    from evalkit.cli.tables import print_csv, print_json, print_table
    from evalkit.store.results import load, load_one

    results = load(options.results) if options.all else load_one(options.results, options.study)
    table = results.arrow(options.query)
    try:
        rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    except (OverflowError, ValueError) as error:  # such as an infinite date
        raise EvalkitError(f"The result has a value that cannot be printed ({error}). Cast it to VARCHAR.") from None
    {"table": print_table, "csv": print_csv, "json": print_json}[options.format](table.column_names, rows)
    return 0


def studies_command(arguments: list[str]) -> int:
    options = store_parser("studies", default_study="all of them").parse_args(arguments)

    from evalkit.cli.tables import print_table
    from evalkit.store.activity import activities
    from evalkit.store.folders import warn
    from evalkit.store.progress import has_lost, lost_settings_message
    from evalkit.store.results import load

    results = load(options.results, options.study)
    for study in results.studies:
        if has_lost(results.root, study, "runs"):
            warn(lost_settings_message(results.root, study, "runs"))
    rows = results.rows(_STUDIES)
    if not any(row["rechecks"] for row in rows):
        rows = [{name: value for name, value in row.items() if name != "rechecks"} for row in rows]
    running = {each.study for each in activities(results.root)}
    rows = [row | {"unfinished": "running"} if row["study"] in running else row for row in rows]
    if rows:
        print_table(list(rows[0]), (list(row.values()) for row in rows))
    else:
        print("The store has no studies yet.")
    return 0
