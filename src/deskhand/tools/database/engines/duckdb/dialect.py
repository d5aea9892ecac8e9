"""DuckDB's SQL."""

from sqlglot import exp

from deskhand.tools.database.dialect import Dialect, lower_ascii
from deskhand.tools.database.engines.duckdb.functions import FUNCTIONS, TABLE_FUNCTIONS
from deskhand.tools.database.errors import NotAQuery

_KEYWORDS = """
    all analyse analyze and anti any array as asc asof asymmetric at authorization binary both by
    case cast check collate collation column columns concurrently constraint create cross
    current_date current_time current_timestamp default deferrable desc describe distinct do else
    end except false fetch for foreign freeze from full generated glob group having ilike in
    initially inner intersect into is isnull join lambda lateral leading left like limit map natural
    not notnull null offset on only or order outer overlaps pivot pivot_longer pivot_wider placing
    positional primary qualify references returning right select semi show similar some struct
    summarize symmetric table tablesample then to trailing true try_cast tuple union unique unpack
    unpivot using variadic verbose when where window with
"""


def _check_tree(query: exp.Expr) -> None:
    # These take a table's name as a string, too.
    if query.find(exp.Summarize, exp.Describe, exp.Show):
        raise NotAQuery


DUCKDB = Dialect(
    title="DuckDB",
    parser="duckdb",
    default_schema="main",
    fold=lower_ascii,
    keywords=frozenset(_KEYWORDS.split()),
    functions=FUNCTIONS,
    table_functions=TABLE_FUNCTIONS,
    ctes_see_later_ones=False,
    in_takes_a_value=True,
    function_advice=(
        "Use DuckDB's functions, such as strftime(d, '%Y-%m'), date_trunc('month', d), "
        "current_date - INTERVAL 7 DAY, date_diff('day', a, b), substr(s, 1, 3), a || b."
    ),
    check_tree=_check_tree,
)
