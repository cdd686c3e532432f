def test_the_archive_gives_each_weeks_finding_and_leads_to_the_report(site):
    page = site.page("/reports")
    ((week, finding, delivery),) = page.table("Reports", "Week", "Finding", "Delivery")
    assert (week, delivery) == ("2025-W10", "not sent It was sent to no one.")
    assert finding.startswith("lost: Keep old, and do not ship leaky. The offline winner lost with users")
    markdown = site.client.get(site.page(page.link(finding)).link("Markdown")).text
    assert "(MRR +80.0%) but lost online (ctr -50.0%)" in markdown


def test_the_framed_report_is_the_archived_one_with_links_that_leave_the_frame(site):
    archived = site.client.get("/api/v1/reports/2025-W10?format=html").text
    before, after = site.client.get("/reports/2025-W10/framed").text.split('<base target="_top">')
    assert before + after == archived


def test_a_week_with_no_report_is_not_found(site):
    assert 'no report for "2025-W01"' in site.page("/reports/2025-W01", 404).text
