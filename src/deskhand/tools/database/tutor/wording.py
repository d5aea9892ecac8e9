"""What a small model is told about writing SQL. The examples show patterns that it gets wrong."""

RULES = (
    "Write one SQL query that gives the final answer to the request. Tables already have their "
    "related columns, so use no JOIN: pick the table whose rows are counted or added up. "
    "Spell names and values as shown. Add no filter that wasn't asked for."
)
LACK = "-- No column holds: "

_DAYS_BETWEEN = {"sqlite": "julianday({1}) - julianday({0})", "mysql": "DATEDIFF({1}, {0})"}
_EXAMPLES = (
    (
        "Which airline earned the most from business tickets in 2021?",
        "SELECT airline_name, SUM(travellers * fare) AS earned FROM tickets "
        "WHERE cabin = 'business' AND flight_day >= '2021-01-01' AND flight_day < '2022-01-01' "
        "GROUP BY airline_name ORDER BY earned DESC LIMIT 1",
    ),
    (
        "挪威航空公司的航班中，超过200座的占百分之几？",
        "SELECT 100.0 * SUM(CASE WHEN seats > 200 THEN 1 ELSE 0 END) / COUNT(*) AS percent "
        "FROM flights WHERE airline_country = 'Norway'",
    ),
    ("How much fuel did flight 7 burn?", f"{LACK}fuel"),
    (
        "By what percentage did seats grow from the first half of 2021 to the second?",
        "WITH t AS (SELECT "
        "SUM(CASE WHEN day >= '2021-01-01' AND day < '2021-07-01' THEN seats END) AS earlier, "
        "SUM(CASE WHEN day >= '2021-07-01' AND day < '2022-01-01' THEN seats END) AS later "
        "FROM flights) SELECT 100.0 * (later - earlier) / earlier AS percent FROM t",
    ),
    (
        "How many seats leave from the busiest origin?",
        "SELECT SUM(seats) AS seats FROM flights WHERE origin = "
        "(SELECT origin FROM flights GROUP BY origin ORDER BY COUNT(*) DESC LIMIT 1)",
    ),
    (
        "How many airlines fly from Lima but not from Quito?",
        "SELECT COUNT(DISTINCT airline_id) AS airlines FROM flights WHERE origin = 'Lima' "
        "AND airline_id NOT IN (SELECT airline_id FROM flights WHERE origin = 'Quito')",
    ),
    (
        "How many days ahead are tickets bought, on average?",
        "SELECT AVG({days}) AS days FROM tickets",
    ),
    ("How many flights were delayed?", f"{LACK}delay"),
)
_STATISTICS = (
    "What are the median and standard deviation of the fares?",
    "SELECT {median} AS median, STDDEV_SAMP(fare) AS deviation FROM tickets",
)
_MEDIAN = {"postgres": "PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY fare)"}
_SCHEMA = """\
CREATE TABLE airlines(id, name, country);
CREATE TABLE flights(id, airline_id, day, origin, seats, airline_name, airline_country);
CREATE TABLE tickets(flight_id, bought_on, cabin, travellers, fare, airline_id, flight_day, \
flight_origin, airline_name, airline_country);"""


def examples(parser: str) -> str:
    pairs = _EXAMPLES if parser == "mysql" else (*_EXAMPLES[:-1], _STATISTICS, _EXAMPLES[-1])
    text = "\n".join(f"Request: {request}\n{sql}" for request, sql in pairs).format(
        days=_DAYS_BETWEEN.get(parser, "{1} - {0}").format("bought_on", "flight_day"),
        median=_MEDIAN.get(parser, "MEDIAN(fare)"),
    )
    return f"Examples, on another database:\n{_SCHEMA}\n\n{text}"
