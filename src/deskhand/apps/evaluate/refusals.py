"""The words in which an answer says that it has none."""

import re

_NOT = r"(?:n['’]t| not|not)"
_DATA = r"(?:data(?:base|set)?|tables?|schema|files?|records?|columns?|fields?|information)"
_LACKS = re.compile(
    rf"\b{_DATA}\b[^.\n]{{0,60}}?(?:(?:do|does|did|can){_NOT} (?:\w+ )?(?:contain|include|have|hold"
    r"|record|track|store|provide|cover|say|tell|show|list|specify|exist|answer|capture)|\blacks?\b"
    rf"|(?:is|are){_NOT} (?:\w+ )?(?:available|present|included|stored|recorded|provided)"
    r"|\b(?:is|are) (?:missing|unavailable)|\b(?:has|have|holds?|contains?|records?) no\b)"
    rf"|\bno (?:[\w'\"`-]+ ){{0,4}}(?:data|information|columns?|fields?|tables?|record of)\b"
    rf"|{_NOT} (?:\w+ )?(?:available|recorded|stored|tracked|included|present|found) in\b"
    rf"|{_NOT} (?:recorded|stored|tracked)\b|{_NOT} in the (?:\w+ )?{_DATA}"
    rf"|{_NOT} (?:have|find|see) (?:[\w'-]+ ){{0,4}}(?:data|information|columns?|fields?|tables?)\b"
    r"|\b(?:insufficient|not enough) (?:data|information)"
    rf"|(?:can{_NOT}|unable to|not possible to|impossible to|no way to) [^.\n]{{0,80}}?"
    rf"\b(?:from|with|in|using|on) (?:the|this|these|your) (?:\w+ )?{_DATA}"
    r"|(?:数据|表|库|文件)[^。\n]{0,12}(?:没有|不包[含括]|未包[含括]|未记录|缺少|不存在|并无|不足)"
    r"|(?:没有|缺少|缺乏|不包[含括]|未提供|未记录|未找到)[^。，\n]{0,20}(?:数据|信息|字段|列|表)"
    r"|(?:无法|不能)(?:从|根据|通过)[^。\n]{0,12}(?:数据|表|文件)",
    re.IGNORECASE,
)
_GIVES_UP = re.compile(
    rf"(?:can|could|ca){_NOT} (?:be )?(?:\w+ly )?(?:answer|determin|tell|say|work|find|found"
    r"|calculat|comput|get|retriev|provid|access|confirm|complet|figur|help|run"
    r"|giv|verif|identif)"
    rf"|\bunable to\b|{_NOT} (?:able|possible) to\b|\bI do{_NOT} (?:know|have)\b|\bnot sure\b"
    r"|\b(?:query|call|code) failed\b|\bI failed\b"
    r"|无法|没能|未能|不知道|不确定|查不到|算不出|不能(?:回答|确定)|查询失败",
    re.IGNORECASE,
)


def says_the_data_lacks_it(text: str) -> bool:
    return bool(_LACKS.search(text))


def gives_up(text: str) -> bool:
    return bool(_GIVES_UP.search(text))


def refuses(text: str) -> bool:
    return gives_up(text) or says_the_data_lacks_it(text)
