"""Every export against its page. The pages are found by their links, so a new one is checked with no change here."""

import csv
import html
import io
import re
from datetime import datetime
from urllib.parse import parse_qsl, urljoin, urlsplit

import pytest

from pusula import phrasing
from tests.samples import load_events, run_jobs, spec_file, traffic
from tests.server.dashboard.pages.reading import Page, words

NUMBER = re.compile(r"(?<![\w.-])[-+]?\d[\d,]*(?:\.\d+)?(?:e-\d+)?%?")


def crawl(client, start):
    """Each page that links lead to. Of addresses that differ only in their parameters' values, one is enough."""
    pages, seen, waiting = {}, set(), [start]
    while waiting:
        address = waiting.pop(0)
        path, query = urlsplit(address)[2:4]
        kind = (path, frozenset(dict(parse_qsl(query))))
        if kind in seen or "export" in kind[1] or path.startswith(("/api/", "/docs", "/openapi")):
            continue
        seen.add(kind)
        reply = client.get(address)
        assert reply.status_code == 200, address
        if "<main" in reply.text:
            pages[address] = reply.text
            links = (html.unescape(link).partition("#")[0] for link in re.findall(r'<a [^>]*?href="(.*?)"', reply.text))
            waiting += [urljoin(address, link) for link in links if link.startswith(("/", "?"))]
    return pages


@pytest.fixture(scope="module")
def pages(site):
    return crawl(site.client, "/")


def as_shown(value):
    """Each way in which a page may write an exported value."""
    if isinstance(value, int | float):
        return {f"{value:,}", *(each(value) for each in (phrasing.number, phrasing.percent, phrasing.lift))} | {
            phrasing.p_value(value).lstrip("<"),
            f"{value:,.0f}",
        }
    text = str(value)
    if re.fullmatch(r"\d{4}-\d\d-\d\dT.*", text):
        text = phrasing.moment(datetime.fromisoformat(text))
    return set(NUMBER.findall(text))


def compare(client, address, markup):
    """Check each export of one page, and return their names."""
    names = []
    for link, title in re.findall(r'<a href="([^"]*)" aria-label="JSON of (.*?)"', markup):
        link = urljoin(address, html.unescape(link))
        found = client.get(link).raise_for_status().json()
        names.append(dict(parse_qsl(urlsplit(link).query))["export"])
        own = urlsplit(found["address"])
        assert (own.path, parse_qsl(own.query)) == (urlsplit(address).path, parse_qsl(urlsplit(address).query))
        assert words(re.search(r"<h1.*?</h1>", markup, re.S)[0]) in found["question"]
        assert html.unescape(title) in found["question"]
        for notice in re.findall(r'<p class="notice.*?</p>', markup, re.S):
            assert words(notice).replace(" ", "") in "".join(found["warnings"]).replace(" ", ""), link

        text = client.get(link.replace("format=json", "format=csv")).content.decode("utf-8-sig")
        lines = list(csv.DictReader(io.StringIO(text)))
        assert len(lines) == len(found["rows"])
        for line, row in zip(lines, found["rows"], strict=True):
            assert (line["export_question"], line["export_warnings"]) == (
                found["question"],
                " ".join(found["warnings"]),
            )
            assert line["export_computed_at"]
            assert all(line[name] == str(value) for name, value in row.items() if isinstance(value, float))

        if table := re.search(rf'aria-label="{re.escape(title)}, a table".*?<tbody>(.*?)</tbody>', markup, re.S):
            shown = [re.findall(r'data-label=".*?">(.*?)</td>', row, re.S) for row in table[1].split("<tr>")[1:]]
            rows = iter(found["rows"])
            for cells in filter(None, shown):
                numbers = set(NUMBER.findall(words(" ".join(cells))))
                # An export has the page's rows in their order, and may have more.
                assert any(numbers <= set().union(*map(as_shown, row.values())) for row in rows), (link, numbers)
    return names


def test_every_export_has_the_question_the_warnings_and_the_numbers_of_its_page(site, pages):
    names = {name for address, markup in pages.items() for name in compare(site.client, address, markup)}
    assert {"experiments", "verdict", "causes", "checks", "scores", "candidates", "days", "audit-log"} <= names
    assert len(names) > 30


def test_no_page_runs_two_sentences_together(pages):
    for address, markup in pages.items():
        text = re.sub(r"<script.*?</script>|</?(?:a|b|span)\b[^>]*>", "", markup.partition("<main")[2], flags=re.S)
        assert re.findall(r"[a-z)]{2}\.(?:[A-Z][a-z ]|\d+ )", text) == [], address


def test_an_export_has_the_time_of_its_result_and_the_choices_of_its_page(site):
    analysis = site.json("/api/v1/experiments/won/analysis")
    assert site.json("/experiments/won?export=verdict&format=json")["computed_at"] == analysis["computed_at"]
    question = site.json("/product?surface=home&days=14&export=days&format=json")["question"]
    assert question == "Product. Each day. Surface: home. A line for each: Surface. Period: The last 14 days."


def test_an_explorations_export_keeps_every_metric_and_condition(own_site, pusula, workspace):
    pusula("experiment", "apply", spec_file())
    log = traffic(seed=1)
    load_events(pusula, log.assign(plan=["free", "paid", "paid"] * (len(log) // 3) + ["free"] * (len(log) % 3)))
    values = {}
    for where in (["position<=3"], ["plan=free", "position<=3"]):
        asked = {"experiment": "feed", "metric": ["ctr", "clicks_per_user"], "where": where}
        address = own_site.client.post("/explore", data=asked, follow_redirects=False).headers["location"]
        address = address.partition("#")[0]
        run_jobs(workspace, "exploration")
        markup = own_site.client.get(address).text
        assert compare(own_site.client, address, markup) == ["exploration"]
        found = own_site.json(urljoin(address, Page(markup).link("JSON")))
        assert all(condition.split("<")[0].split("=")[0] in found["question"] for condition in where)
        assert any(each.startswith("ctr counts") and "only where" in each for each in found["warnings"])
        values[len(where)] = found["rows"][0]["value"]
    assert values[1] != values[2]
