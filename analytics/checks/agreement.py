"""Checks the reports of the bitshelf command against SQL in DuckDB and against published cohorts.

Usage: agreement.py BITSHELF EVENTS_FOLDER

The folder holds relay-foods.csv, relay-foods-monthly-cohorts.csv and tvc-saas-transactions.csv.
"""

import csv
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import duckdb

PERIODS = ("day", "week", "month")


class Log:
    """One log in both databases. In DuckDB it is the table `log(event, id, day, segment)`."""

    def __init__(self, program: str, database: Path, select: str) -> None:
        self.command = [program, "--db", str(database)]
        self.sql = duckdb.connect()
        self.sql.execute("SET TimeZone = 'UTC'")
        self.sql.execute(f"CREATE TABLE log(event, id, day, segment) AS {select}")
        self.flags: list[str] = []
        self.rows_checked = 0

    def run(self, *words: str) -> list[list[str]]:
        command = [*self.command, *words, "--format", "csv"]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
        return list(csv.reader(output.stdout.splitlines()))[1:]

    def scope(self, events: Sequence[str], days: Sequence[str], segment: str) -> None:
        """Sets `first` and `last`, `ever` (the chosen users' days) and `now` (those in range)."""
        self.flags = ["--from", days[0], "--to", days[1]] if days else []
        self.flags += ["--where", f'"{segment}"'] if segment else []
        self.sql.execute(f"SET VARIABLE has_start = {bool(days)}")
        for name, end, edge in (("first", 0, "min"), ("last", 1, "max")):
            found = f"(SELECT {edge}(day) FROM log WHERE event IN {list(events)})"
            value = f"DATE '{days[end]}'" if days else found
            self.sql.execute(f"SET VARIABLE {name} = {value}")
        self.sql.execute(f"""
            CREATE OR REPLACE MACRO first_day() AS getvariable('first');
            CREATE OR REPLACE MACRO last_of_range() AS getvariable('last');
            CREATE OR REPLACE TABLE ever AS SELECT DISTINCT event, id, day FROM log
                WHERE '{segment}' = '' OR id IN (SELECT id FROM log WHERE segment = '{segment}');
            CREATE OR REPLACE TABLE days AS SELECT day::DATE AS day
                FROM generate_series(first_day(), last_of_range(), INTERVAL 1 DAY) AS t(day);
            CREATE OR REPLACE TABLE now AS SELECT * FROM ever WHERE day IN (FROM days)""")

    def agree(
        self, report: str, query: str, ordered: bool = True, columns: int | None = None
    ) -> None:
        # An apostrophe keeps a spreadsheet from running an id that starts with +.
        rows = self.run(*report.split(), *self.flags)
        found = [[cell.removeprefix("'") for cell in row[:columns]] for row in rows]
        expected = [
            [str(cell).lower() if isinstance(cell, bool) else str(cell) for cell in row]
            for row in self.sql.execute(query).fetchall()
        ]
        if not ordered:
            found, expected = sorted(found), sorted(expected)
        if found != expected or not found:
            wrong = [
                pair
                for pair in zip(found, expected, strict=False)
                if pair[0] != pair[1]
            ]
            sys.exit(
                f"{report} {self.flags}: {len(found)} rows, {len(expected)} due; {wrong[:3]}"
            )
        self.rows_checked += len(found)


def start(by: str, day: str = "day") -> str:
    return f"date_trunc('{by}', {day})::DATE"


def complete(by: str, period: str) -> str:
    return f"({end(by, period)} <= last_of_range() AND {is_uncut(period)})"


def end(by: str, period: str) -> str:
    return f"({period} + INTERVAL 1 {by})::DATE - 1"


def is_uncut(period: str) -> str:
    return f"({period} >= first_day() OR NOT getvariable('has_start'))"


def check_active(log: Log, event: str) -> None:
    for by in PERIODS:
        log.agree(
            f"active {event} --by {by}",
            f"""SELECT {start(by)} AS period, count(DISTINCT id), {complete(by, "period")}
                FROM days LEFT JOIN (FROM now WHERE event = '{event}') USING (day)
                GROUP BY 1 ORDER BY 1""",
        )
    log.agree(
        f"active {event} --by total",
        f"SELECT first_day(), count(DISTINCT id), true FROM now WHERE event = '{event}'",
    )
    log.agree(
        f"active {event} --window 30",
        f"""SELECT days.day, count(DISTINCT id), true
            FROM days LEFT JOIN (FROM ever WHERE event = '{event}') AS e
                ON e.day BETWEEN days.day - 29 AND days.day
            GROUP BY 1 ORDER BY 1""",
    )


def check_retention(log: Log, event: str, returning: str) -> None:
    for by, rule, unbounded in product(PERIODS, ("first", "any"), (False, True)):
        joined = f"SELECT id, day FROM ever WHERE event = '{event}'"
        if rule == "first":
            joined = f"SELECT id, min(day) AS day FROM ({joined}) GROUP BY id"
        log.agree(
            f"retention {event} --return {returning} --by {by} --cohort {rule} --periods 9"
            + " --unbounded" * unbounded,
            f"""WITH members AS (SELECT DISTINCT id, {start(by)} AS cohort FROM ({joined})
                        WHERE day IN (FROM days)),
                    back AS (SELECT DISTINCT id, {start(by)} AS period FROM now
                        WHERE event = '{returning}'),
                    cells AS (SELECT id, cohort, n, (cohort + INTERVAL (n) {by})::DATE AS due
                        FROM members, range(10) AS t(n) WHERE due <= last_of_range())
                SELECT cohort, count(DISTINCT cells.id), n, count(DISTINCT back.id),
                    {complete(by, "due")} AND {is_uncut("cohort")}
                FROM cells LEFT JOIN back
                    ON back.id = cells.id AND period {">=" if unbounded else "="} due
                GROUP BY cohort, n, due ORDER BY cohort, n""",
        )


def check_lifecycle(log: Log, event: str) -> None:
    for by in PERIODS:
        log.agree(
            f"lifecycle {event} --by {by}",
            f"""WITH mine AS (FROM ever WHERE event = '{event}'),
                    firsts AS (SELECT id, min(day) AS first FROM mine GROUP BY id),
                    counted AS (SELECT DISTINCT id, {start(by)} AS period FROM mine),
                    states AS (SELECT id, period, a.id IS NOT NULL AS here, b.id IS NOT NULL AS was
                        FROM counted AS a FULL JOIN (SELECT id,
                            (period + INTERVAL 1 {by})::DATE AS period FROM counted) AS b
                        USING (id, period)),
                    known AS (SELECT *, first >= period AS fresh
                        FROM states JOIN firsts USING (id))
                SELECT period, count(*) FILTER (here AND fresh), count(*) FILTER (here AND was),
                    count(*) FILTER (here AND NOT fresh AND NOT was),
                    count(*) FILTER (was AND NOT here),
                    {end(by, "period")} <= (SELECT max(day) FROM log)
                FROM (SELECT DISTINCT {start(by)} AS period FROM days)
                    LEFT JOIN known USING (period)
                GROUP BY 1 ORDER BY 1""",
        )


def check_days(log: Log, event: str) -> None:
    mine = f"(FROM now WHERE event = '{event}')"
    active_days = f"SELECT id, count(*) AS n FROM {mine} GROUP BY id"
    runs = f"""SELECT id, count(*) AS n, max(day) AS ended FROM (SELECT *,
        day - row_number() OVER (PARTITION BY id ORDER BY day)::INT AS run FROM {mine})
        GROUP BY id, run"""
    longest = f"SELECT id, max(n) AS n FROM ({runs}) GROUP BY id"
    for report, users in (("stickiness", active_days), ("streaks", longest)):
        log.agree(
            f"{report} {event}",
            f"""SELECT n, count(id) FROM (SELECT row_number() OVER () AS n FROM days)
                LEFT JOIN ({users}) USING (n) GROUP BY n ORDER BY n""",
        )
        wanted = f"SELECT id FROM ({users}) WHERE n = 1"
        log.agree(f"{report} {event} --days 1 --list", wanted, ordered=False)
    keenest = f"SELECT id FROM ({active_days}) ORDER BY n DESC, id LIMIT 1"
    user = log.sql.execute(keenest).fetchall()[0][0]
    # Without --to, a streak is as of today, and these logs ended years ago.
    alive = "ended = last_of_range()" if "--to" in log.flags else "false"
    log.agree(
        f"user {user} {event}",
        f"""SELECT '{user}', sum(n), coalesce(max(n) FILTER ({alive}), 0), max(n),
                (SELECT string_agg(day, ' ' ORDER BY day) FROM {mine} WHERE id = '{user}'),
                false, false
            FROM ({runs}) WHERE id = '{user}'""",
    )


def check_funnel(log: Log, steps: Sequence[str], window: int, entry: str) -> None:
    def attempts(count: int, order: str) -> str:
        day = "min(day)" if entry == "first" else "day"
        users = (
            f"SELECT id, {day} AS d0 FROM now WHERE event = '{steps[0]}' GROUP BY ALL"
        )
        for step in range(1, count):
            unused = [
                f"AND day <> d{i}" for i in range(step) if steps[i] == steps[step]
            ]
            users = f"""SELECT so_far.*, min(day) AS d{step} FROM ({users}) AS so_far
                JOIN ever USING (id) WHERE event = '{steps[step]}' AND day {order} d{step - 1}
                AND day <= d0 + {window} {" ".join(unused)} GROUP BY ALL"""
        return f"({users})"

    def reached(count: int, order: str) -> str:
        return f"(SELECT count(DISTINCT id) FROM {attempts(count, order)})"

    def still_open(count: int) -> str:
        return f"""(SELECT count(DISTINCT id) FROM {attempts(count - 1, ">=")}
            WHERE d0 + {window} > (SELECT max(day) FROM log)
            AND id NOT IN (SELECT id FROM {attempts(count, ">=")}))"""

    rows = (
        f"SELECT {n}, '{step}', {reached(n, '>=')}, {reached(n, '>')}, {still_open(n)}"
        for n, step in enumerate(steps, 1)
    )
    funnel = f"funnel {' '.join(steps)} --window {window} --entry {entry}"
    log.agree(funnel, " UNION ALL ".join(rows), columns=5)
    log.agree(
        f"{funnel} --step 2 --days-to-convert",
        f"""SELECT n, count(id) FROM range({window + 1}) AS t(n) LEFT JOIN
                (SELECT id, min(d1 - d0) AS n FROM {attempts(2, ">=")} GROUP BY id) USING (n)
            GROUP BY n ORDER BY n""",
    )


def check_reports(
    log: Log, event: str, other: str, days: Sequence[str], segment: str
) -> None:
    scopes: list[tuple[Sequence[str], str]] = [((), ""), (days, segment)]
    for scope in scopes:
        log.scope([event], *scope)
        check_active(log, event)
        check_retention(log, event, event)
        check_lifecycle(log, event)
        check_days(log, event)
        log.scope([event, other], *scope)
        check_retention(log, event, other)
        for entry in ("first", "any"):
            check_funnel(log, [event, other, event, event], 30, entry)


def check_totals(
    log: Log, event: str, column: str, flags: list[str], kept: str, alias: str
) -> None:
    """Reports on `alias`, whose rows are those of `paid(id, day, value, amount)` that are `kept`."""
    rows = f"(FROM paid WHERE day IN (FROM days) AND id IN (SELECT id FROM ever) AND {kept})"
    places = log.sql.execute("SELECT typeof(amount) FROM paid LIMIT 1").fetchall()[0][0]
    money = f"coalesce(sum(amount), 0)::{places}"
    log.flags = flags
    for measure, total in (("", "count(id)"), (f"--sum {column}", money)):
        for by in PERIODS:
            log.agree(
                f"total {alias} {measure} --by {by}",
                f"""SELECT {start(by)} AS period, count(DISTINCT id), {total},
                        {complete(by, "period")}
                    FROM days LEFT JOIN {rows} USING (day) GROUP BY 1 ORDER BY 1""",
            )
        # With room for everyone, ties cannot decide who is listed.
        each = f"SELECT id, {total} AS total FROM {rows} GROUP BY id"
        log.agree(f"top {alias} {measure} --limit 100000", each, ordered=False)
        best = log.run("top", alias, *measure.split(), "--limit", "25", *flags)
        due = log.sql.execute(f"{each} ORDER BY total DESC LIMIT 25").fetchall()
        if [row[1] for row in best] != [str(row[1]) for row in due]:
            sys.exit(f"top {alias} {measure} {flags}: {best}, but {due} is due")
    for by, rule in product(PERIODS[1:], ("first", "any")):
        joined = (
            f"SELECT id, day FROM paid WHERE id IN (SELECT id FROM ever) AND {kept}"
        )
        if rule == "first":
            joined = f"SELECT id, min(day) AS day FROM ({joined}) GROUP BY id"
        log.agree(
            f"retention {alias} --sum {column} --by {by} --cohort {rule} --periods 9",
            f"""WITH members AS (SELECT DISTINCT id, {start(by)} AS cohort FROM ({joined})
                        WHERE day IN (FROM days)),
                    cells AS (SELECT id, cohort, n, (cohort + INTERVAL (n) {by})::DATE AS due
                        FROM members, range(10) AS t(n) WHERE due <= last_of_range())
                SELECT cohort, count(DISTINCT cells.id), n, count(DISTINCT back.id),
                    {complete(by, "due")} AND {is_uncut("cohort")}, {money}
                FROM cells LEFT JOIN {rows} AS back
                    ON back.id = cells.id AND {start(by)} = due
                GROUP BY cohort, n, due ORDER BY cohort, n""",
        )
    if "--where" in flags:
        return
    times, spent = f"times({alias})", f"sum({alias}, {column})"
    for condition, having in (
        (f"{times} >= 3", "n >= 3"),
        (f"{times} < 2", "n < 2"),
        (f"{spent} > 300.5", "total > 300.5"),
        (f"{times} != 1 & {spent} <= 400", "n <> 1 AND total <= 400"),
    ):
        log.flags = [*flags, "--where", condition]
        log.agree(
            f"active {event} --list",
            f"""SELECT id FROM (SELECT id, count(*) FILTER ({kept}) AS n,
                    coalesce(sum(amount) FILTER ({kept}), 0) AS total
                FROM paid WHERE day IN (FROM days) GROUP BY id) WHERE {having}""",
            ordered=False,
        )


def check_details(
    log: Log, event: str, name: str, value: str, column: str, days: Sequence[str]
) -> None:
    """`paid` has the rows of `event`, whose property is `name` and whose amounts are `column`."""
    one = f"{event}[{name}={value}]"
    log.sql.execute(
        f"INSERT INTO log SELECT '{one}', id, day, '' FROM paid WHERE value = '{value}'"
    )
    segment = f"{name}:{value}"
    for scope in (days, ""), (days, segment):
        log.scope([one], *scope)
        check_active(log, one)
        check_retention(log, one, event)
        check_lifecycle(log, one)
        check_days(log, one)
        flags = log.flags
        check_totals(log, event, column, flags, "true", event)
        check_totals(log, event, column, flags, f"value = '{value}'", one)
    log.scope([event], days, "")
    log.agree(
        f"total {event} --sum {column} --by total --split {name}",
        """SELECT value, first_day(), count(DISTINCT id), coalesce(sum(amount), 0), true
            FROM (SELECT DISTINCT value FROM paid)
                LEFT JOIN (FROM paid WHERE day IN (FROM days)) USING (value) GROUP BY value""",
        ordered=False,
    )


def check_published(log: Log, published: Path) -> int:
    cells = log.run("retention", "order", "--by", "month")
    found = {(cohort[:7], int(offset)): users for cohort, _, offset, users, _ in cells}
    rows = list(csv.reader(published.read_text().splitlines()))[1:]
    due = {
        (row[0], n): users for row in rows for n, users in enumerate(row[1:]) if users
    }
    wrong = {
        cell: (found.get(cell), users)
        for cell, users in due.items()
        if found.get(cell) != users
    }
    if wrong or len(due) != 65:
        sys.exit(f"of {len(due)} published cells, these differ: {wrong}")
    return len(due)


def check_formats(log: Log, scratch: Path) -> None:
    """Has DuckDB save the log in other formats and types, and imports each."""
    log.scope(["Pro"], (), "")
    for name, user, time, options in (
        ("a.parquet", "id", "day", "(COMPRESSION snappy)"),
        ("b.parquet", "md5(id)::UUID", "day::TIMESTAMPTZ", "(COMPRESSION zstd)"),
        (
            "c.parquet",
            "hash(id)",
            "day::TIMESTAMP_NS",
            "(COMPRESSION gzip, ROW_GROUP_SIZE 4096)",
        ),
        (
            "d.parquet",
            "{'id': hash(id)::DECIMAL(38)}",
            "epoch_ms(day)",
            "(COMPRESSION lz4)",
        ),
        (
            "e.jsonl.gz",
            "{'id': hash(id)}",
            "strftime(day, '%b %-d, %Y')",
            "(FORMAT json)",
        ),
        ("f.json", "id", "day", "(FORMAT json, ARRAY true)"),
        (
            "g.tsv.zst",
            "id",
            "strftime(day, '%m/%d/%Y %I:%M %p')",
            "(FORMAT csv, SEP '\t')",
        ),
    ):
        select = f'SELECT event, {user} AS "user", {time} AS ts FROM log'
        log.sql.execute(f"COPY ({select}) TO '{scratch / name}' {options}")
        log.command[-1] = str(scratch / f"{name}.db")
        log.run("import", str(scratch / name))
        check_lifecycle(log, "Pro")


def main(program: str, folder: Path, scratch: Path) -> None:
    path = folder / "relay-foods.csv"
    rows = f"read_csv('{path}', skip = 1, header = true, all_varchar = true)"
    events = {"order": "OrderDate", "pickup": "PickupDate"}
    selects = (
        f"SELECT '{event}', UserId, strptime({column}, '%d/%m/%Y')::DATE, 'PupId:' || PupId"
        f" FROM {rows}"
        for event, column in events.items()
    )
    relay = Log(program, scratch / "relay", " UNION ALL ".join(selects))
    for event, column in events.items():
        relay.run(
            "import", str(path), "--time", column, "--as", event, "--segment", "PupId"
        )
    published = check_published(relay, folder / "relay-foods-monthly-cohorts.csv")
    check_reports(relay, "order", "pickup", ("2009-04-15", "2010-01-20"), "PupId:3")

    relay.sql.execute(f"""CREATE TABLE paid(id, day, value, amount) AS
        SELECT UserId, strptime(OrderDate, '%d/%m/%Y')::DATE, PupId,
            regexp_replace(TotalCharges, '[$, ]', '', 'g')::DECIMAL(18, 2) FROM {rows}""")
    details = ["--property", "PupId", "--count", "--sum", "TotalCharges"]
    # The second time must change nothing.
    for _ in range(2):
        relay.run("import", str(path), "--time", "OrderDate", "--as", "order", *details)
    days = ("2009-04-15", "2010-01-20")
    check_details(relay, "order", "PupId", "3", "TotalCharges", days)

    path = folder / "tvc-saas-transactions.csv"
    select = f"""SELECT client_type, client_id, timezone('Asia/Tokyo', date::TIMESTAMPTZ)::DATE,
        'client_type:' || client_type FROM read_csv('{path}', all_varchar = true)"""
    saas = Log(program, scratch / "saas", select)
    flags = ["--event", "client_type", "--segment", "client_type", "--tz", "Asia/Tokyo"]
    saas.run("import", str(path), *flags)
    check_reports(
        saas, "Pro", "Business", ("2021-03-10", "2021-11-18"), "client_type:Business"
    )
    check_formats(saas, scratch)

    select = select.replace("SELECT client_type", "SELECT 'paid'")
    paid = Log(program, scratch / "paid", select)
    paid.sql.execute(f"""CREATE TABLE paid(id, day, value, amount) AS
        SELECT client_id, timezone('Asia/Tokyo', date::TIMESTAMPTZ)::DATE, client_type,
            value_usd::DECIMAL(18, 2) FROM read_csv('{path}', all_varchar = true)""")
    details = ["--property", "client_type", "--count", "--sum", "value_usd"]
    paid.run("import", str(path), "--as", "paid", *flags[2:], *details)
    days = ("2021-03-10", "2021-11-18")
    check_details(paid, "paid", "client_type", "Pro", "value_usd", days)

    checked = relay.rows_checked + saas.rows_checked + paid.rows_checked
    print(f"{published} published cells match, and {checked} rows agree with DuckDB")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1], Path(sys.argv[2]), Path(directory))
