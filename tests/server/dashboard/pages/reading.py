"""What a page says, read from its HTML with no browser."""

import html
import json
import re

from fastapi.testclient import TestClient

from pusula.server.app import create_app


def words(markup):
    seen = re.sub(r'<script.*?</script>|<span aria-hidden="true">.*?</span>', "", markup, flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", seen)).split())


class Page:
    def __init__(self, markup):
        self.markup = markup
        main = re.search(r"<main.*</main>", markup, re.S)[0]
        self.text = words(main)
        links = re.findall(r'<a [^>]*?href="(.*?)".*?>(.*?)</a>', main, re.S)
        self.links = [(words(name), html.unescape(address)) for address, name in links]

    def link(self, name):
        """Where the first link with these words leads."""
        return dict(reversed(self.links))[name]

    def dots(self):
        """The value of each dot in the charts of estimates."""
        charts = map(json.loads, re.findall(r'class="chart".*?json">(.*?)</script>', self.markup, re.S))
        rows = (row for chart in charts for row in chart.get("data", {}).get("values", ()))
        return [row["value"] for row in rows if "tone" in row and row["value"] is not None]

    def table(self, title, *headings):
        """The cells under these headings, row by row."""
        body = re.search(rf'aria-label="{re.escape(title)}, a table".*?<tbody>(.*?)</tbody>', self.markup, re.S)[1]
        rows = (dict(re.findall(r'data-label="(.*?)">(.*?)</td>', row, re.S)) for row in body.split("<tr>")[1:])
        return [tuple(words(row[name]) for name in headings) for row in rows if row]


class Site:
    def __init__(self, workspace):
        self.client = TestClient(create_app(workspace), "http://127.0.0.1")

    def page(self, address, status=200):
        reply = self.client.get(address)
        assert reply.status_code == status, reply.text
        return Page(reply.text)

    def json(self, address):
        return self.client.get(address).raise_for_status().json()
