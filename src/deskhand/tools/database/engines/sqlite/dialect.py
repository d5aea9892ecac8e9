"""SQLite's names and functions."""

from deskhand.tools.database.dialect import Dialect, lower_ascii
from deskhand.tools.database.engines.sqlite import statistics

# Left out on purpose: load_extension, fts3_tokenizer, optimize, sqlite_log and the shell's
# readfile, writefile and edit.
_FUNCTIONS = """
    abs char coalesce concat concat_ws format glob hex if ifnull iif instr length like likelihood
    likely lower ltrim max min nullif octet_length printf quote random randomblob regexp replace
    round rtrim sign soundex sqlite_version substr substring trim typeof unhex unicode unistr
    unistr_quote unlikely upper zeroblob cast
    avg count group_concat percentile percentile_cont percentile_disc string_agg sum total
    cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank
    row_number
    current_date current_time current_timestamp date datetime julianday strftime time timediff
    unixepoch
    acos acosh asin asinh atan atan2 atanh ceil ceiling cos cosh degrees exp floor ln log log10
    log2 mod pi pow power radians sin sinh sqrt tan tanh trunc
    -> ->> json json_array json_array_length json_error_position json_extract json_group_array
    json_group_object json_insert json_object json_patch json_pretty json_quote json_remove
    json_replace json_set json_type json_valid jsonb jsonb_array jsonb_extract jsonb_group_array
    jsonb_group_object jsonb_insert jsonb_object jsonb_patch jsonb_remove jsonb_replace jsonb_set
    bm25 highlight match matchinfo offsets snippet
"""

# Only the keywords that SQLite won't take, or misreads, as a name.
_KEYWORDS = """
    add all alter and as autoincrement between case cast check collate commit constraint create
    cross current_date current_time current_timestamp default deferrable delete distinct drop else
    escape except exists foreign from full group having in index indexed inner insert intersect
    into is isnull join left limit natural not nothing notnull null on or order outer primary raise
    references returning right select set table then to transaction union unique update using
    values when where with
"""


SQLITE = Dialect(
    title="SQLite",
    parser="sqlite",
    default_schema="main",
    fold=lower_ascii,
    keywords=frozenset(_KEYWORDS.split()),
    functions=frozenset(_FUNCTIONS.split()) | statistics.NAMES,
    table_functions=frozenset({"json_each", "json_tree", "jsonb_each", "jsonb_tree"}),
    ctes_see_later_ones=True,
    tables_take_arguments=True,
    function_schema="main",
    function_advice=(
        "Use SQLite's functions, such as strftime('%Y-%m', d), date('now', '-7 days'), "
        "julianday(a) - julianday(b), substr(s, 1, 3), a || b, median(x), stddev(x)."
    ),
)
