"""The grammar. Each rule computes its value as it reads, so a long flat sum needs no stack."""

import unicodedata
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from deskhand.core.errors import ToolError
from deskhand.tools.calculator.functions import ANY_NUMBER, CONSTANTS, FUNCTIONS, ONE
from deskhand.tools.calculator.reals import MAX_DIGITS, OUT_OF_RANGE, Real, Reals
from deskhand.tools.calculator.tokens import BRACKETS, UNITS, Token, tokenize

MAX_DEPTH = 100

_PRODUCTS = {
    "*": Reals.multiply,
    "times": Reals.multiply,
    "of": Reals.multiply,
    "/": Reals.divide,
    "//": Reals.floor_divide,
    "mod": Reals.modulo,
}
_PREFIXES = {"√": "sqrt", "∛": "cbrt"}
_POSTFIXES = {"!": "factorial", "°": "radians"}
_PARTS_OF_ONE = {"%": 100, "‰": 1000}
_IMPLIED_FACTORS = {*BRACKETS, *_PREFIXES, *CONSTANTS, *FUNCTIONS}


class _Term(NamedTuple):
    value: Real
    is_percentage: bool = False


def evaluate(expression: str) -> Real:
    """Compute an expression, or raise a ToolError that says what to write instead."""
    reals = Reals()
    parser = _Parser(tokenize(expression), reals)
    value = parser.sum().value
    parser.expect("end")
    return value


class _Parser:
    def __init__(self, tokens: list[Token], reals: Reals) -> None:
        self._tokens = [Token("end", ""), *reversed(tokens)]
        self._reals = reals
        self._depth = 0

    def sum(self) -> _Term:
        left = self._product()
        is_rate = left.is_percentage or left.value == ONE  # as in 1 + 5%, where readings agree
        while operator := self._take("+", "-"):
            right = self._product()
            if right.is_percentage and not is_rate:
                raise ToolError(
                    f"a {operator} b% is ambiguous. Write a * (1 {operator} b%) to change a "
                    f"by b percent, or a {operator} b/100."
                )
            combine = self._reals.add if operator == "+" else self._reals.subtract
            left = _Term(combine(left.value, right.value), left.is_percentage & right.is_percentage)
            is_rate = right.is_percentage or left.value == ONE
        return left

    def expect(self, kind: str) -> None:
        if not self._take(kind):
            raise self._unexpected("an operator" if kind == "end" else repr(kind))

    def _product(self) -> _Term:
        left, operator = self._factor(), "*"
        while True:
            if self._next in _PRODUCTS:
                operator = self._tokens.pop().kind
            elif self._next not in _IMPLIED_FACTORS:
                return left
            elif _PRODUCTS[operator] is not Reals.multiply:
                raise ToolError("A form like a/b(c) is ambiguous. Write a/(b*c) or (a/b)*c.")
            left = _Term(_PRODUCTS[operator](self._reals, left.value, self._factor().value))

    def _factor(self) -> _Term:
        if self._depth > MAX_DEPTH:
            raise ToolError(f"The nesting is over {MAX_DEPTH} levels deep. Compute it in parts.")
        self._depth += 1
        if operator := self._take("+", "-"):
            term = self._factor()
            if operator == "-":
                term = _Term(self._reals.negate(term.value), term.is_percentage)
        elif operator := self._take(*_PREFIXES):
            term = _Term(self._apply(_PREFIXES[operator], self._factor().value))
        else:
            term = self._with_postfixes(self._atom())
            if self._take("^"):
                term = _Term(self._reals.power(term.value, self._factor().value))
        self._depth -= 1
        return term

    def _with_postfixes(self, term: _Term) -> _Term:
        while True:
            if symbol := self._take(*_PARTS_OF_ONE):
                term = _Term(self._reals.divide(term.value, Fraction(_PARTS_OF_ONE[symbol])), True)
            elif symbol := self._take(*_POSTFIXES):
                term = _Term(self._apply(_POSTFIXES[symbol], term.value))
            elif self._next == "superscript":
                term = _Term(self._reals.power(term.value, self._literal()))
            else:
                return term

    def _atom(self) -> _Term:
        if self._next in ("number", "fraction"):
            return _Term(self._literal())
        if bracket := self._take(*BRACKETS):
            term = self.sum()
            self.expect(BRACKETS[bracket])
            return term
        if name := self._take(*CONSTANTS):
            return _Term(CONSTANTS[name](self._reals))
        if name := self._take(*FUNCTIONS):
            return _Term(self._apply(name, *self._arguments(name)))
        raise self._unexpected("a number")

    def _arguments(self, name: str) -> list[Real]:
        self.expect("(")
        list_bracket = FUNCTIONS[name].arity == ANY_NUMBER and self._take("[", "{")
        values = [self.sum().value]
        while self._take(",") and self._next not in BRACKETS.values():
            values.append(self.sum().value)
        if list_bracket:
            self.expect(BRACKETS[list_bracket])
        self.expect(")")
        return values

    def _apply(self, name: str, *values: Real) -> Real:
        compute, arity = FUNCTIONS[name]
        if len(values) not in arity:
            counts = " or ".join(map(str, arity))
            raise ToolError(f"{name} takes {counts} argument(s), not {len(values)}. Fix the call.")
        return self._reals.checked(compute(self._reals, *values))

    def _literal(self) -> Real:
        kind, text = self._tokens.pop()
        if len(text) > MAX_DIGITS:
            raise ToolError(OUT_OF_RANGE)
        if kind == "fraction":
            part = unicodedata.normalize("NFKC", text[-1]).replace("⁄", "/")
            return self._reals.checked(Fraction(Decimal(text[:-1] or 0)) + Fraction(part))
        digits = text.rstrip(" " + "".join(UNITS))
        mantissa, _, exponent = digits.replace(",", "").partition("e")
        value = Fraction(Decimal(mantissa))
        if exponent:
            if Decimal(exponent).copy_abs() > MAX_DIGITS:
                raise ToolError(OUT_OF_RANGE)
            value *= Fraction(10) ** int(Decimal(exponent))
        for unit in text.removeprefix(digits).strip():
            value *= UNITS[unit]
        return self._reals.checked(value)

    @property
    def _next(self) -> str:
        return self._tokens[-1].kind

    def _take(self, *kinds: str) -> str:
        return self._tokens.pop().kind if self._next in kinds else ""

    def _unexpected(self, wanted: str) -> ToolError:
        if self._next == ",":
            return ToolError(
                "A comma here is ambiguous or out of place. Write decimals with a point (1.5), "
                "numbers without separators, and one expression a call."
            )
        found = "the end" if self._next == "end" else repr(self._tokens[-1].text[:30])
        return ToolError(
            f"Expected {wanted} but found {found}. Write one arithmetic expression, "
            "such as (2 + 3) * sqrt(16), with no words, units or variables."
        )
