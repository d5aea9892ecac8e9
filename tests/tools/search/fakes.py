"""Loopback fakes of the search services, after their documentation.

    with FakeTavily("The average is 12000.") as fake:
        os.environ.update(fake.environment)

Or from a shell, which prints the variables to export:

    python -m tests.tools.search.fakes "The average is 12000."
"""

import html
import shlex
import sys
import uuid
from typing import ClassVar
from urllib.parse import quote

from tests.tools.fake_service import FakeService, Response


class FakeSearch(FakeService):
    """Finds `pages`, each a URL, a title and a text. Set `trouble` to a key of `troubles`."""

    key = None

    def __init__(self, text="Copper costs 9,100 dollars a tonne.", *, summary=None, tls=None):
        super().__init__(tls)
        self.pages = [("https://example.com/report", "Report", text)]
        self.summary, self.trouble, self.queries = summary, None, []
        # Ports are reused, and a later fake must not be answered from the cache of this one.
        self.prefix = f"/{uuid.uuid4().hex[:8]}"
        self.url += self.prefix

    @property
    def environment(self):
        variables = {"DESKHAND_SEARCH": self.name, f"DESKHAND_{self.name.upper()}_URL": self.url}
        return variables | ({f"{self.name.upper()}_API_KEY": self.key} if self.key else {})

    def respond(self, request):
        if (request.method, request.path) != (self.method, self.prefix + self.path):
            return Response("Not found", 404)
        fields = request.json if self.method == "POST" else request.query
        self.queries.append(fields.get("query", fields.get("q")))
        if self.key and not self.has_key(request):
            return self.troubles["key"]
        return self.troubles[self.trouble] if self.trouble else self.answer(fields)

    def has_key(self, request):
        return request.headers["Authorization"] == f"Bearer {self.key}"


def _tavily_error(status, text, **headers):
    return Response({"detail": {"error": text}}, status, headers)


class FakeTavily(FakeSearch):
    name, method, path, key = "tavily", "POST", "/search", "made-up-for-tavily-0123"
    troubles: ClassVar = {
        "key": _tavily_error(401, "Unauthorized: missing or invalid API key."),
        "credit": _tavily_error(432, "Over the plan's limit."),
        "spending": _tavily_error(433, "Over the pay-as-you-go limit."),
        "throttled": _tavily_error(429, "Too many requests.", **{"retry-after": "60"}),
        "outage": _tavily_error(500, "Internal Server Error"),
    }

    def answer(self, fields):
        count = fields.get("max_results", 5)
        if not (
            0 < len(fields["query"]) <= 400
            and 0 <= count <= 20
            and fields.get("topic", "general") in ("general", "news", "finance")
            and fields.get("search_depth", "basic") in ("basic", "advanced", "fast", "ultra-fast")
        ):
            return _tavily_error(400, "Invalid request.")
        results = [{"url": u, "title": t, "content": c, "score": 0.9} for u, t, c in self.pages]
        answer = self.summary if fields.get("include_answer") else None
        return Response({"query": fields["query"], "answer": answer, "results": results[:count]})


def brave_error(status, code, reset=None):
    error = {"status": status, "code": code, "detail": "See the code."}
    headers = {"X-RateLimit-Reset": f"{reset}, 1419704"} if reset is not None else {}
    return Response({"type": "ErrorResponse", "error": error}, status, headers)


class FakeBrave(FakeSearch):
    name, method, path, key = "brave", "GET", "/res/v1/web/search", "made-up-for-brave-0123"
    troubles: ClassVar = {
        "key": brave_error(422, "SUBSCRIPTION_TOKEN_INVALID"),
        "credit": brave_error(429, "QUOTA_LIMITED", reset=1),
        "throttled": brave_error(429, "RATE_LIMITED", reset=0),
        "outage": brave_error(500, "INTERNAL"),
    }

    def has_key(self, request):
        return request.headers["X-Subscription-Token"] == self.key

    def answer(self, fields):
        count = int(fields.get("count", 20))
        if not (
            0 < len(fields["q"]) <= 400
            and len(fields["q"].split()) <= 50
            and 1 <= count <= 20
            and fields.get("freshness", "pd") in ("pd", "pw", "pm", "py")
            and fields.get("search_lang", "en") in ("en", "zh-hans")
        ):
            return brave_error(422, "VALIDATION")
        marked = "{}" if fields.get("text_decorations") == "false" else "<strong>{}</strong>"
        results = [
            {"url": url, "title": title, "description": marked.format(html.escape(text))}
            for url, title, text in self.pages[:count]
        ]
        return Response({"type": "search"} | ({"web": {"results": results}} if results else {}))


def _bocha_error(status, text):
    return Response({"code": str(status), "message": text, "log_id": "1"}, status)


class FakeBocha(FakeSearch):
    name, method, path, key = "bocha", "POST", "/v1/web-search", "made-up-for-bocha-0123"
    troubles: ClassVar = {
        "key": _bocha_error(401, "Invalid API KEY"),
        "credit": _bocha_error(403, "The balance is too low"),
        "throttled": _bocha_error(429, "Request limit reached"),
        "outage": _bocha_error(500, "Error"),
    }

    def answer(self, fields):
        count, periods = (
            fields.get("count", 10),
            ["noLimit", "oneDay", "oneWeek", "oneMonth", "oneYear"],
        )
        if not (1 <= count <= 50 and fields.get("freshness", "noLimit") in periods):
            return _bocha_error(400, "Invalid parameter")
        value = [
            {"url": url, "name": title, "snippet": text[:10]}
            | ({"summary": text} if fields.get("summary") else {})
            for url, title, text in self.pages[:count]
        ]
        data = {"_type": "SearchResponse"} | ({"webPages": {"value": value}} if value else {})
        return Response({"code": 200, "msg": None, "data": data})


class FakeSearXNG(FakeSearch):
    name, method, path = "searxng", "GET", "/search"
    troubles: ClassVar = {
        "no_json": Response("<h1>Forbidden</h1>", 403),
        "engines": Response({"results": [], "unresponsive_engines": [["bing", "timeout"]]}),
        "throttled": Response("Too Many Requests", 429),
        "outage": Response({"error": "search error"}, 500),
    }

    def answer(self, fields):
        if fields.get("format") != "json":
            return Response("<html></html>")
        results = [{"url": u, "title": t, "content": c, "score": 1.0} for u, t, c in self.pages]
        return Response({"results": results, "answers": [], "unresponsive_engines": []})


class FakeDuckDuckGo(FakeSearch):
    name, method, path = "duckduckgo", "GET", "/html/"
    troubles: ClassVar = {
        "throttled": Response('<html><div class="anomaly-modal__title"></div></html>', 202),
        "challenge": Response('<html><div class="anomaly-modal__title"></div></html>'),
        "outage": Response("<html>Unavailable</html>", 503),
    }

    def answer(self, fields):
        hits = "".join(
            f'<div class="result__body"><h2>{html.escape(title)}</h2>'
            f'<a href="//duckduckgo.com/l/?uddg={quote(url, safe="")}&amp;rut=1">'
            f"{html.escape(text)}</a></div>"
            for url, title, text in self.pages
        )
        return Response(f"<html><body>{hits or '<div class=no-results></div>'}</body></html>")


FAKES = [FakeTavily, FakeBrave, FakeBocha, FakeSearXNG, FakeDuckDuckGo]

if __name__ == "__main__":
    with FakeTavily(*sys.argv[1:2]) as running:
        pairs = (f"{name}={shlex.quote(value)}" for name, value in running.environment.items())
        print("export", *pairs, flush=True)  # noqa: T201
        running.stopped.wait()
