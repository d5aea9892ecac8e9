"""The figures of an answer, each with what the words around it make of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from deskhand.core.evidence import prose
from deskhand.core.evidence.moments import Moment
from deskhand.core.evidence.reading import Amount, narrowed, read
from deskhand.core.evidence.tabular import Tables

_REACH = 120
# "About 100" doesn't stand for 149.
_LOOSEST = Decimal("0.1")
_SENTENCE_END = re.compile(r"[\n。；!?！？]|\. ")


def _ending(words: str, hanzi: str) -> re.Pattern[str]:
    return re.compile(rf"(?:\b(?:{words})|{hanzi})[ *_(（'\"]*\Z", re.IGNORECASE)


_ROUGHLY = _ending(
    r"about|around|roughly|approx(?:imately|\.)?|some|circa|close to", "[约~≈]为?|大概|差不多"
)
_ABOVE = _ending("over|above|more than|at least|upwards of", "超过?了?|逾|多于|至少")
_BELOW = _ending("nearly|almost|under|below|less than", "近|不到|不足")
_BOUND = _ending(
    r"over|above|under|below|than|least|most|exceed(?:s|ed|ing)?|between|from|to|and|since|after"
    r"|before|until|through|within|exactly|(?:last|past|next)|(?:threshold|limit|cutoff) (?:of|is)"
    r"|a (?:minimum|maximum|floor|ceiling) of|beyond|surpass(?:es|ed|ing)?",
    "[<>≤≥]=?|超过?了?|[大小高低多少晚早等]于|不[到足满]|至少|最[多近]|过去|达到|介于|恰好|正好|[从自到至和~–-]"
    "|突破了?|(?:门槛|阈值|[上下]限)[为是:：]?",
)
_BOUND_AFTER = re.compile(
    r"\+|[ *]*(?:[a-z]+ )?(?:or|and) (?:more|less|fewer|above|below|over|under|up|older|younger"
    r"|higher|lower|later|earlier)\b|[ *]*\w{0,2}?[及或]?(?:[以之][上下内前后来间]|[起到至])"
    r"|[ *-]*(?:[a-z]+ )?(?:threshold|cutoff|mark)\b"
    r"|[ *]*\w{0,2}?[为的](?:门槛|阈值|界|[上下]限)"
)
_SELECTION = _ending(
    "top|bottom|first|last|latest|next|showing|shows?|lists?|listed", "[前后]|显示了?|列出了?"
)
_WHOLE = re.compile(r"there (?:are|were)|\btotal\b|altogether|共|总计|合计", re.IGNORECASE)
_IDENTIFIER = re.compile(
    r"(?:\b|_)(?:ids?|no|number(?! of)|code)\b.{0,20}\Z|(?:\||^[ *-]+)[ *]*\Z"
    r"|(?:[号码]|ID|订单|用户|产品|商品|员工|部门|项目|客户)[为是:： *]*\Z",
    re.IGNORECASE | re.ASCII | re.MULTILINE,
)
_NOUN_BEFORE = re.compile(r"([A-Za-z]{3,}?)s?(?:[ ,*]|and|\d)*\Z")
_TIME_WORD = _ending("in|the|for|of|during|since|from|to|and|than|year|its|our|your", "^|在")
_OPERATOR = re.compile(r"[×÷/=+^]|(?<!\*)\*(?!\*)|\\times|\\frac| [-x] |[乘除]以")
_CHANGE = re.compile(
    r"\b(?:f[ae]ll|drop|declin|decreas|down|los[st]|less|fewer|lower|below|cheaper|short|shr[aiu]nk"
    r"|reduc|deficit|refund|minus|negative|differ|gap|behind|smaller|than|owe|dip|slid|slip|cut)"
    r"|[降跌减亏少低差负退欠比滑]",
    re.IGNORECASE,
)
_DETERMINER = _ending("the|these|those|other|another|all|both|or|in", "[这那前后哪另每]|以下|上述")
_MANNER_OF_SPEECH = re.compile(
    r" (?:ways|things|options|steps|reasons|points|parts|caveats|notes|decimals?|questions)\b"
    r"|[个种](?:方[法式面案]|步骤|原因|问题|建议)|位小数"
)
# The 100 of "× 100 = 25%" only turns a ratio into a percentage.
_TIMES = re.compile(r"(?:×|\\times|\\cdot|[\d) ] ?\*| x) ?\Z")
_ENDS_A_SUM = re.compile(r"[ *]*(?:[=≈)）]|\\approx)")
_DECIMALS = re.compile(r" (?:decimal (?:place|point)|significant )| ?位(?:小数|有效)")


@dataclass(frozen=True, slots=True)
class Claim:
    """A figure, with its sentence on either side."""

    stated: Amount | Moment
    before: str
    after: str
    counts: bool = False

    def span_of(self, amount: Amount) -> tuple[Decimal, Decimal]:
        """The least and the greatest size that it is an honest way to say."""
        size, unit = abs(amount.value), Decimal(1).scaleb(amount.place)
        if not size and not amount.place:
            return size, size
        down = up = unit / 2
        # Only a word such as "about" makes the zeros of 20,000 a rounding.
        loose = min(Decimal(1).scaleb(int(size.normalize().as_tuple().exponent)), size * _LOOSEST)
        if _ROUGHLY.search(self.before) or re.match(r"\w?(?:左右|上下)| or so", self.after):
            down = up = max(up, loose / 2)
        elif _ABOVE.search(self.before) or self.after.startswith(("多", "余")):
            up = max(up, loose)
        elif _BELOW.search(self.before):
            down = max(down, loose)
        return size - down, size + up

    @property
    def is_bound(self) -> bool:
        """Whether it is quoted as a filter is: "over 5,000", "5000元以上"."""
        opens_range = isinstance(self.stated, Moment) and re.match(" ?(?:to |thr|[–-])", self.after)
        opens_range = opens_range or re.match(r"[–~-][$¥€£]?\d", self.after)
        return bool(_BOUND.search(self.before) or _BOUND_AFTER.match(self.after) or opens_range)

    @property
    def is_selection(self) -> bool:
        return bool(_SELECTION.search(self.before))

    @property
    def is_of_the_whole(self) -> bool:
        return bool(_WHOLE.search(self.before[-24:] + self.after[:24])) and not self.is_selection

    @property
    def is_at_least(self) -> bool:
        return bool(_ABOVE.search(self.before))

    @property
    def is_in_a_formula(self) -> bool:
        return bool(_OPERATOR.search(self.before[-8:]) or _OPERATOR.search(self.after[:8])) and (
            not self.before.rstrip(" *").endswith(("=", "≈"))
            or bool(_OPERATOR.match(self.after.lstrip()))
        )

    @property
    def may_drop_its_sign(self) -> bool:
        is_bracketed_cell = re.search(r"\|[ *]*\(\Z", self.before) and self.after.startswith(")")
        return bool(is_bracketed_cell or _CHANGE.search(f"{self.before} {self.after}"))

    @property
    def may_be_a_year(self) -> bool:
        if re.match(" (?:units|items|rows|people|yuan|dollars|were)", self.after):
            return False
        return not self.counts or (self.after[0] == " " and bool(_TIME_WORD.search(self.before)))

    def names_a_thing(self, vocabulary: str) -> bool:
        """Whether it is an id, as in "order 12". `vocabulary` has the nouns that may come first."""
        if self.counts:
            return False
        noun = _NOUN_BEFORE.search(self.before[-40:])
        is_known = bool(noun and noun[1].lower() in vocabulary and noun[1].lower() != "and")
        return is_known or self.after.startswith("号") or bool(_IDENTIFIER.search(self.before))


def claims_in(answer: str) -> Iterator[Claim]:
    text = prose.without_addresses(narrowed(answer))
    # A typed answer has no markup: its [15] is a list, not a citation.
    if not re.match(r'\s*(?:\{\s*"|\[\s*[-\d"{\[].*\]\s*\Z)', text, re.DOTALL):
        text = prose.without_markup(text)
    tables = Tables(text)
    for stated in read(text):
        before = _SENTENCE_END.split(text[max(stated.start - _REACH, 0) : stated.start])[-1]
        after = _SENTENCE_END.split(text[stated.end : stated.end + _REACH])[0]
        if isinstance(stated, Moment):
            yield Claim(stated, before, after)
            continue
        makes_a_percentage = _TIMES.search(before) and _ENDS_A_SUM.match(after)
        if stated.value == 100 and (makes_a_percentage or tables.is_the_whole(stated)):
            continue
        # The result may itself be counted in the heading's scale, so both readings stand.
        stated = replace(stated, other=tables.scaled(stated) or stated.other)
        claim = Claim(stated, before, after, prose.counts_something(text, stated) and bool(after))
        if not _DECIMALS.match(after) and not (stated.in_words and _is_a_word(claim, stated)):
            yield claim


def _is_a_word(claim: Claim, amount: Amount) -> bool:
    """Small numbers in words are figures only where they give a count: not "one of the two"."""
    if amount.is_percent or amount.value > 10 or amount.place:
        return False
    if amount.value < 2 or _DETERMINER.search(claim.before) or claim.is_selection:
        return True
    return not claim.counts or bool(_MANNER_OF_SPEECH.match(claim.after))
