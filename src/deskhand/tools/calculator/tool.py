"""What a model sees of the calculator."""

import re
from typing import Annotated

import pydantic

from deskhand.core.errors import ToolError
from deskhand.core.guidance import Guide
from deskhand.core.ranking import MAX_QUERY_CHARS
from deskhand.core.results import ToolResult
from deskhand.core.tool import Tool
from deskhand.tools.calculator.display import as_text, rounded
from deskhand.tools.calculator.parser import evaluate

_SQL = re.compile(r"[\s(]*(select|with)\b", re.IGNORECASE)
_CODE = re.compile(r"\bfor \w+ in\b|\b(?:range|print)\(|\b(?:import|lambda|def) ")

# Two numbers and an operator. A bare - or / is more often a date or a range.
_ARITHMETIC = re.compile(
    r"\d[)）%]* ?(?:[+*×÷^＋＊]+|(?<=[ )）])[-/]|[-/](?=[(（])|[加减乘除][上去以]?"
    r"|% of|plus|minus|times|(?:multiplied|divided) by) ?[(（$¥]*\d"
    r"|(?:sqrt|square root of|factorial of|√) ?\(?\d|\d ?的(?:平方|立方|阶乘)",
    re.IGNORECASE,
)

# Once figures are at hand, these ask for a sum on them.
_WORKS_OUT = re.compile(
    r"\b(?:calculate|compute|work out|percent\w*|ratio|difference|convert|divide|multiply)\b"
    r"|[计换折]算|算[算出一]|百分[比之]|比[例率值]|[高低多少差]了?多少|几倍",
    re.IGNORECASE,
)

_ASKS_FOR_A_FIGURE = re.compile(r"\bhow (?:many|much|long)\b|\bwhat\b|多少|几", re.IGNORECASE)


class Calculator(Tool):
    """Exact arithmetic. Expressions are parsed, never run as code."""

    name = "calculator"
    safe_to_repeat = True
    guide = Guide(
        cue=_ARITHMETIC,
        later_cue=_WORKS_OUT,
        instructions=(
            "Write the whole calculation as one expression, using only the numbers given. "
            "Leave out units and words. Don't work it out yourself."
        ),
        requests=("What is 18% of 2450?", "37 的平方除以 6 等于多少？"),
        examples=(
            ("How much is $640 after a 15% discount?", '{"expression": "640 * (1 - 15%)"}'),
            ("72、85、91 的平均数是多少？", '{"expression": "mean(72, 85, 91)"}'),
            ("Work out (9.5 - 4) / 2", '{"expression": "(9.5 - 4) / 2"}'),
            ("今年是 92，去年是 80，增长了百分之几？", '{"expression": "(92 - 80) / 80 * 100"}'),
            ("How many times as large as 18 is 63?", '{"expression": "63 / 18"}'),
            ("Add the square root of 50 to 3 cubed.", '{"expression": "sqrt(50) + 3^3"}'),
        ),
    )

    def bears_on(self, question: str) -> bool:
        """A sum in words gives at least two numbers, and asks for another."""
        from deskhand.core.evidence.reading import Amount, read

        given = [each for each in read(question[:MAX_QUERY_CHARS]) if isinstance(each, Amount)]
        given = [each for each in given if not (each.is_bare and 1900 < each.value < 2100)]  # years
        is_in_words = len(given) > 1 and _ASKS_FOR_A_FIGURE.search(question)
        return self.is_cued_by(question) or bool(is_in_words)

    def run(
        self, expression: Annotated[str, pydantic.Field(coerce_numbers_to_str=True)]
    ) -> ToolResult:
        """Evaluate one short arithmetic expression made of given numbers.

        Args:
            expression: Such as 80*15% + sqrt(2)^3. Common math functions work; log is base e.

        Returns:
            the number, exact or to 15 significant digits.
        """
        if _SQL.match(expression):
            raise ToolError("That is SQL, not arithmetic. Send it to database_query.")
        if _CODE.search(expression):
            raise ToolError("That is code, not arithmetic. Send it to python_executor.")
        value = rounded(evaluate(expression))
        return ToolResult(text=as_text(value), columns=["result"], rows=[[value]])
