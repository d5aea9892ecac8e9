"""What a column's name says of its values: that they pick out someone, or only sort things."""

import functools
import re

_IDENTIFYING = re.compile(
    r"name|user|login|owner|customer|client|employee|patient|manager|author|pass|secret|key|token"
    r"|diagnos|名|人|员|客户|密|诊断",
    re.IGNORECASE,
)
# The last word decides: a customer's city sorts, and a department's manager doesn't.
_SORTING = re.compile(
    r"(?:\b(?:status|state|type|kind|categor(?:y|ie)|class|level|tier|role|stage|priority|job"
    r"|dep(?:artmen)?t|team|division|position|title|cit(?:y|ie)|countr(?:y|ie)|province|region"
    r"|currency|language|industry|sector|genre|channel|segment|month|weekday)s?"
    r"|状态|类[型别]?|级别?|部门|职[位务称业]|岗位|城市|国家|省份?|地区|区域|行业|渠道)"
    r" ?(?:name|code|名称?)?$"
)
_MEASURE = re.compile(
    r"\b(?:average|avg|total|sum|count|amount|price|cost|salary|pay|revenue|sales|profit|rate"
    r"|date|quantity)\b|[额价数量率资薪]$"
)


@functools.lru_cache(maxsize=1024)
def sorts(label: str) -> bool:
    return bool(_SORTING.search(_words(label)))


def identifies(label: str) -> bool:
    return not sorts(label) and bool(_IDENTIFYING.search(label))


def measures(label: str) -> bool:
    return bool(_MEASURE.search(_words(label)))


def _words(label: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", label).lower().strip()
