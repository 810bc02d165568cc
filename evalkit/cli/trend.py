"""`evalkit trend`: one suite across the studies of a store."""

import math
from pathlib import Path

from evalkit.cli.options import store_parser
from evalkit.errors import EvalkitError


def trend_command(arguments: list[str]) -> int:
    parser = store_parser("trend", default_study="the latest; its tasks are the suite")
    add = parser.add_argument
    add("--variant", metavar="LABEL", help="default: each study's baseline")
    add("--metric", default="passed", metavar="COLUMN")
    add("--better", choices=["higher", "lower"], help="the good direction, for a measure of your own")
    add("-o", "--output", type=Path, metavar="FILE", help="also draw the chart, as .png, .svg or .pdf")
    options = parser.parse_args(arguments)
    if options.output and options.output.suffix not in (".png", ".svg", ".pdf"):
        parser.error("--output must end in .png, .svg or .pdf")

    from evalkit.analysis.trend import follow
    from evalkit.cli.tables import print_table
    from evalkit.store.results import load
    from evalkit.support.terminal import say
    from evalkit.support.words import count, listing

    results = load(options.results)
    chosen = {key: getattr(options, key) for key in ("study", "variant", "metric", "better")}
    trend = follow(results, **chosen)
    metric, rows = trend.metric, []
    say(f"{metric.label.capitalize()} on the {count(trend.tasks, 'task')} that these studies share", style="bold")
    for point in trend.points:
        interval = f"{metric.level(point.low)} to {metric.level(point.high)}" if math.isfinite(point.low) else ""
        place = [f"{point.started_at:%Y-%m-%d}", point.study, (point.setup["commit"] or "")[:7]]
        rows.append([*place, point.run_by, metric.level(point.mean), interval, "←" * bool(point.shift)])
    print_table(["date", "study", "commit", "run by", "mean", "95% interval", ""], rows)
    for point in trend.points:
        if shift := point.shift:
            ends = [metric.change(end, shift.high - shift.low) for end in (shift.low, shift.high) if math.isfinite(end)]
            size = metric.change(shift.difference, 0) + metric.unit + (f" ({' to '.join(ends)})" if ends else "")
            cause = f" What else changed then: {', '.join(shift.differing)}." if shift.differing else ""
            say(f"It changed at {point.study}, by {size}.{cause}", style="yellow", wrap=True)
    if not any(point.shift for point in trend.points):
        say("No change is beyond chance.")
    if trend.studies_left_out:
        say(f"Left out, as they have other tasks or checks: {listing(trend.studies_left_out, 5)}.", wrap=True)
    if options.output:
        from evalkit.report import plots

        try:
            plots.trend(results, **chosen).savefig(options.output, dpi=150)
        except OSError as error:
            raise EvalkitError(f"Cannot write {options.output}: {error.strerror}.") from error
        say(f"Chart: {options.output}")
    return 0
