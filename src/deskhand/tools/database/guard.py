"""The first layer: parse the SQL, and refuse all but one query on allowed tables.

It only judges. The engine runs the original text, since regenerated SQL can differ in meaning.
"""

import logging
import re
from collections.abc import Iterator, Set
from contextvars import ContextVar
from itertools import accumulate

import sqlglot
from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from deskhand.core.errors import ToolError
from deskhand.tools.database.dialect import Dialect
from deskhand.tools.database.errors import NotAQuery, UnknownFunction, UnknownTable, Unreadable

MAX_SQL_CHARS = 100_000
MAX_NESTING = 30
# The parser backtracks. This bounds how much it may build on the way.
_NODES_PER_TOKEN, _SPARE_NODES = 4, 20_000

_FENCE = re.compile(r"```(?:[ \t]*\w*sql\w*\b|[ \t]*\r?\n)?(.*?)(?:```;?)?", re.I | re.S)
_NESTING = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}
_BEFORE_TYPE = (TokenType.ALIAS, TokenType.DCOLON)
_EFFECTS = (exp.DML, exp.DDL, exp.Drop, exp.Alter, exp.Command, exp.Into, exp.Lock)

# sqlglot logs what it can't read. Silence that for our parses only, not for the application's.
_parsing = ContextVar("parsing", default=False)
logging.getLogger("sqlglot").addFilter(lambda record: not _parsing.get())


def unwrap(sql: str) -> str:
    """Take off a code fence and trailing semicolons."""
    if len(sql) > MAX_SQL_CHARS:
        raise ToolError(f"The SQL is over {MAX_SQL_CHARS:,} characters long. Send a shorter query.")
    sql = sql.removeprefix("\ufeff").strip()
    if fenced := _FENCE.fullmatch(sql):
        sql = fenced[1].strip()
    return sql.rstrip(";； \t\r\n")


def check(sql: str, dialect: Dialect, allowed: Set[str] | None) -> set[str]:
    """Return the folded names of the tables that a query reads, or raise a ToolError."""
    if dialect.check_text:
        dialect.check_text(sql)
    query = _parse(sql, dialect)
    if not isinstance(query, exp.Query | exp.Values):
        raise Unreadable if isinstance(query, exp.Condition | exp.Alias) else NotAQuery
    if dialect.check_tree:
        dialect.check_tree(query)
    tables = set()
    for node, ctes in _walk(query, dialect):
        if isinstance(node, _EFFECTS):
            raise NotAQuery
        if _stands_for_table(node):
            tables |= _check_table(node, ctes, dialect, allowed)
        elif isinstance(node, exp.Func) and not _names_table(node):
            name = _function_name(node, sql)
            if name and name.lower() not in dialect.functions:
                raise UnknownFunction(name)
    return tables


def _parse(sql: str, dialect: Dialect) -> exp.Expr:
    grammar = sqlglot.Dialect.get_or_raise(dialect.parser)
    silence = _parsing.set(True)
    try:
        tokens = _one_statement(grammar.tokenize(sql))
        parser = grammar.parser(max_nodes=len(tokens) * _NODES_PER_TOKEN + _SPARE_NODES)
        _settle_calls(tokens, parser.TYPE_TOKENS)
        statement = parser.parse(tokens, sql)[0]
    except ToolError:
        raise
    except Exception as error:  # odd input also raises RecursionError, IndexError and the like
        raise Unreadable from error
    finally:
        _parsing.reset(silence)
    if statement is None:
        raise Unreadable
    return statement


def _one_statement(tokens: list[Token]) -> list[Token]:
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    if not tokens:
        raise ToolError("The SQL is empty. Send one SELECT statement.")
    if any(token.token_type is TokenType.SEMICOLON for token in tokens):
        raise ToolError("Send one SELECT statement in each call. The database is read-only.")
    if max(accumulate(_NESTING.get(token.token_type, 0) for token in tokens)) > MAX_NESTING:
        raise ToolError(f"The SQL nests over {MAX_NESTING} brackets deep. Flatten it with WITH.")
    # sqlglot doesn't know numbered placeholders, so it is shown ? for ?1.
    ends = {token.end for token in tokens if token.token_type is TokenType.PLACEHOLDER}
    return [t for t in tokens if not (t.token_type is TokenType.NUMBER and t.start - 1 in ends)]


def _settle_calls(tokens: list[Token], types: Set[TokenType]) -> None:
    """Mark date( and its like as calls. Trying each as a type first doubles the work per level."""
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        is_call = after.token_type is TokenType.L_PAREN and before.token_type not in _BEFORE_TYPE
        if is_call and token.token_type in types:
            token.token_type = TokenType.VAR


def _walk(query: exp.Expr, dialect: Dialect) -> Iterator[tuple[exp.Expr, frozenset[str]]]:
    """Yield each node with the names of the CTEs that it can see."""
    pending: list[tuple[exp.Expr, frozenset[str]]] = [(query, frozenset())]
    while pending:
        node, outer = pending.pop()
        yield node, outer
        clause = node.args.get("with_")
        ctes = clause.expressions if clause else []
        names = [dialect.fold(cte.alias) for cte in ctes]
        inner = outer.union(names) if names else outer
        pending += [(child, inner) for child in node.iter_expressions() if child is not clause]
        for index, cte in enumerate(ctes):
            visible = set(names if dialect.ctes_see_later_ones else names[: index + 1])
            if not isinstance(cte.this, exp.SetOperation):  # only a union can recurse
                visible.discard(names[index])
            pending.append((cte, outer | visible))


def _stands_for_table(node: exp.Expr) -> bool:
    if isinstance(node.parent, exp.In):
        return node.arg_key == "field"  # x IN some_table
    return isinstance(node, exp.Table) and node.arg_key != "indexed"


def _names_table(function: exp.Func) -> bool:
    return isinstance(function.parent, exp.Table) and function.arg_key == "this"


def _check_table(
    node: exp.Expr, ctes: Set[str], dialect: Dialect, allowed: Set[str] | None
) -> set[str]:
    *schemas, last = node.parts if isinstance(node, exp.Table | exp.Column) else [node]
    if not isinstance(last, exp.Identifier | exp.Anonymous | exp.Literal):
        raise Unreadable
    key = dialect.fold(last.name)
    if [dialect.fold(schema.name) for schema in schemas] not in ([], [dialect.default_schema]):
        raise UnknownTable(".".join(part.name for part in (*schemas, last)))
    if isinstance(last, exp.Anonymous):
        if key in dialect.table_functions:
            return set()
    elif key in ctes and not schemas:
        return set()
    if allowed is not None and key not in allowed:
        raise UnknownTable(last.name)
    return {key}


def _function_name(function: exp.Func, sql: str) -> str:
    """The name as it was written, or nothing for syntax that sqlglot models as a function."""
    if isinstance(function, exp.Anonymous):
        return function.name
    place = function.meta
    return sql[place["start"] : place["end"] + 1].strip('"`[]') if "start" in place else ""
