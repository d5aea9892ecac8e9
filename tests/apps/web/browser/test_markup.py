"""Whatever a model, a cell, a file or a web page says stays text."""

import re
from pathlib import Path

from playwright.sync_api import expect

import deskhand
from tests.apps.web.browser.serving import Paused, calling, query
from tests.apps.web.browser.using import ask, attach, button, download, opened, send

MARKUP = "<img src=x onerror=alert(1) class=planted><script class=planted>alert(2)</script>"


def test_markup_in_a_question_a_query_a_cell_a_draft_and_an_answer(page, model):
    answer = Paused(f"Look: {MARKUP} and ", f"`{MARKUP}`\n\n```html\n{MARKUP}\n```")
    model.script(query(f"SELECT '{MARKUP}' AS \"{MARKUP}\""), answer)
    send(page, MARKUP)
    for place in ".draft", ".turn h2", ".entry", ".top h1", ".code", ".grid th", ".grid td":
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator(".planted")).to_have_count(0)

    answer.go_on()
    expect(page.locator(".answer > p")).to_have_text(f"Look: {MARKUP} and {MARKUP}")
    expect(page.locator(".answer > pre")).to_have_text(MARKUP)
    expect(page.locator(".planted")).to_have_count(0)


def test_markdown_is_laid_out_but_loads_no_picture_and_links_to_no_script(page, model, server):
    model.script(
        f"## Title\n\n- *one*\n- ~~other~~\n\n| a | b |\n|---|--:|\n| c | d |\n\n"
        f"![a pixel]({server.url}/pixel.png) [bad](javascript:alert(x)) "
        f"[worse](data:text/html,x) [good]({server.url}/page)"
    )
    answer = ask(page, "Show me.").locator(".answer")
    expect(answer.get_by_role("heading")).to_have_text("Title")
    expect(answer.locator("li em")).to_have_text("one")
    expect(answer.get_by_role("cell", name="d")).to_have_css("text-align", "right")
    expect(answer).to_contain_text("a pixel")
    expect(answer.locator("img")).to_have_count(0)
    expect(answer.locator("a")).to_have_text(["good"])
    expect(answer.locator("a")).to_have_attribute("rel", "noopener noreferrer")


def test_markup_in_links_and_in_a_call_to_approve(page, model, server):
    urls = [f"{server.url}/page", "javascript:alert(1)"]
    model.script(calling("look_up", title=MARKUP, urls=urls), calling("refund", order=MARKUP))
    send(page, "Look it up.")
    expect(page.locator(".approval dd")).to_have_text(MARKUP)
    links = opened(page, "r1").locator("a")
    expect(links).to_have_text([MARKUP])
    expect(links).to_have_attribute("href", urls[0])
    expect(page.locator(".planted")).to_have_count(0)
    button(page, "Stop").click()
    expect(page.locator(".approval")).to_have_count(0)


def test_markup_in_an_upload(page):
    name = "<img src=x onerror=alert(1) class=planted>.exe"
    expect(attach(page, name, b"Refused, so its name stays.").locator("h2")).to_have_text(name)
    card = attach(page, "cells.csv", f"<b class=planted>,n\n{MARKUP},1\n".encode())
    expect(card.locator("th").first).to_contain_text("<b class=planted>")
    expect(card.locator("td").first).to_have_text(MARKUP)
    expect(page.locator(".planted")).to_have_count(0)


def test_a_drawing_that_a_tool_wrote_is_only_a_download(page, model):
    drawing = '<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'
    model.script(calling("write_file", name="drawing.svg", text=drawing), "It is written.")
    ask(page, "Draw it.")
    assert download(page, page.locator(".file button")) == ("drawing.svg", drawing.encode())
    expect(page.locator(".file img")).to_have_count(0)


def test_the_browser_itself_refuses_markup_and_no_script_tries_to_write_any(page):
    expect(page.locator(".welcome")).to_be_visible()
    attempt = (
        "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } }"
    )
    assert page.evaluate(attempt) == "TypeError"

    scripts = list((Path(deskhand.__file__).parent / "apps/web/static").rglob("*.js"))
    writes_markup = re.compile(r"(inner|outer|Adjacent|set)HTML|document\.write|DOMParser|\beval\(")
    assert scripts
    assert [path.name for path in scripts if writes_markup.search(path.read_text("utf-8"))] == []
