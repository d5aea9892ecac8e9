"""How many of a result's digits are shown, and in what form."""

from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal, Inexact
from fractions import Fraction

from deskhand.core.errors import ToolError
from deskhand.tools.calculator.reals import Real, bounds, decide

SIGNIFICANT_DIGITS = 15
MAX_RESULT_DIGITS = 4_000  # Python refuses to print an int of over 4,300

_MAX_EXACT_DECIMALS = 100
_MIN_DECIMALS = 4
_MAX_IRRATIONAL_INTEGER_DIGITS = 100
_MAX_LEADING_ZEROS = 20


def rounded(x: Real) -> int | Decimal:
    """Give `x` exactly if it is short enough, and otherwise with only digits that are right."""
    integer_digits = max(_decimal(bounds(x)[1], Context(1, ROUND_DOWN)).adjusted() + 1, 0)
    if integer_digits > MAX_RESULT_DIGITS:
        raise ToolError(
            f"The result is too large to show ({integer_digits:,} digits; the limit is "
            f"{MAX_RESULT_DIGITS:,}). Ask for its log10, or for a remainder."
        )
    digits = max(SIGNIFICANT_DIGITS, integer_digits + _MIN_DECIMALS)
    if isinstance(x, Fraction):
        if x.denominator == 1:
            return x.numerator
        context = Context(integer_digits + _MAX_EXACT_DECIMALS, traps=[], flags=[])
        exact = _decimal(x, context)
        if not context.flags[Inexact]:
            return exact
    elif integer_digits > _MAX_IRRATIONAL_INTEGER_DIGITS:
        digits = SIGNIFICANT_DIGITS
    return decide(lambda end: _decimal(end, Context(digits, ROUND_HALF_UP, traps=[])), x)


def as_text(value: int | Decimal) -> str:
    number = Decimal(value)
    is_plain = number.adjusted() >= -_MAX_LEADING_ZEROS and int(number.as_tuple().exponent) <= 0
    return format(number, "f" if is_plain else "e")


def _decimal(x: Fraction, context: Context) -> Decimal:
    return context.divide(x.numerator, x.denominator)
