"""`evalkit sql QUERY`."""

from evalkit.cli.options import store_parser


def main(arguments: list[str]) -> int:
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
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    {"table": print_table, "csv": print_csv, "json": print_json}[options.format](table.column_names, rows)
    return 0
