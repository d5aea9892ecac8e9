"""The SQL of MySQL and MariaDB."""

import sqlglot
from sqlglot import exp
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import TokenType

from deskhand.tools.database.dialect import Dialect
from deskhand.tools.database.engines.mysql import lexer, statement
from deskhand.tools.database.engines.mysql.functions import FUNCTIONS
from deskhand.tools.database.errors import Unreadable

SYSTEM_SCHEMAS = frozenset({"information_schema", "mysql", "performance_schema", "sys"})

# Reserved in either server.
_KEYWORDS = """
    accessible add all alter analyze and as asc asensitive before between bigint binary blob both by
    call cascade case change char character check collate column condition constraint continue
    convert create cross cube cume_dist current_date current_role current_time current_timestamp
    current_user cursor database databases day_hour day_microsecond day_minute day_second dec
    decimal declare default delayed delete dense_rank desc describe deterministic distinct
    distinctrow div double drop dual each else elseif empty enclosed escaped except exists exit
    explain false fetch first_value float float4 float8 for force foreign from fulltext function
    generated get grant group grouping groups having high_priority hour_microsecond hour_minute
    hour_second if ignore in index infile inner inout insensitive insert int int1 int2 int3 int4
    int8 integer intersect interval into is iterate join json_table key keys kill lag last_value
    lateral lead leading leave left like limit linear lines load localtime localtimestamp lock long
    longblob longtext loop low_priority manual match maxvalue mediumblob mediumint mediumtext
    middleint minute_microsecond minute_second mod modifies natural not nth_value ntile null numeric
    of offset on optimize option optionally or order out outer outfile over parallel partition
    percent_rank position precision primary procedure purge qualify range rank read reads real
    recursive references regexp release rename repeat replace require resignal restrict return
    returning revoke right rlike row row_number rows schema schemas second_microsecond select
    sensitive separator set show signal slow smallint spatial specific sql sqlexception sqlstate
    sqlwarning ssl starting stored straight_join system table tablesample terminated then tinyblob
    tinyint tinytext to trailing trigger true undo union unique unlock unsigned update usage use
    using utc_date utc_time utc_timestamp values varbinary varchar varcharacter varying virtual when
    where while window with write xor year_month zerofill
"""


def dialect(title: str = "MySQL", database: str = "", ignores_case: bool = False) -> Dialect:
    """`ignores_case` is the server's lower_case_table_names."""
    return Dialect(
        title=title,
        parser="mysql",
        default_schema=database,
        fold=str.lower if ignores_case else str,
        keywords=frozenset(_KEYWORDS.split()),
        functions=FUNCTIONS,
        table_functions=frozenset({"json_table"}),
        ctes_see_later_ones=False,
        function_advice=(
            f"Use {title}'s functions, such as DATE_FORMAT(d, '%Y-%m'), "
            "CURDATE() - INTERVAL 7 DAY, DATEDIFF(a, b), SUBSTRING(s, 1, 3), CONCAT(a, b)."
        ),
        quote_mark="`",
        check_text=_check_text,
        check_tree=_drop_dual,
        is_system=lambda schema, _: (schema or database).lower() in SYSTEM_SCHEMAS,
    )


def _drop_dual(query: exp.Expr) -> None:
    """FROM DUAL reads no table, so the guard isn't shown it."""
    for source in list(query.find_all(exp.From)):
        parts = source.this.parts if isinstance(source.this, exp.Table) else []
        if [(part.name.lower(), part.args.get("quoted")) for part in parts] == [("dual", False)]:
            source.pop()


def _check_text(sql: str) -> None:
    """The parser must see the same comments as the server."""
    lexemes = lexer.lex(sql)
    statement.refuse_effects(lexemes)
    bare = lexer.without_comments(lexemes)
    if bare.split() != sql.split() and _tokens(bare) != _tokens(sql):
        raise Unreadable
    # What is left has no comment, so the parser must find none.
    if "--" in bare and any(comments for *_, comments in _tokens(bare, with_comments=True)):
        raise Unreadable


def _tokens(sql: str, with_comments: bool = False) -> list[tuple[TokenType, int, bool]]:
    try:
        tokens = sqlglot.tokenize(sql, "mysql")
    except TokenError:
        raise Unreadable from None
    return [(t.token_type, t.end, with_comments and bool(t.comments)) for t in tokens]
