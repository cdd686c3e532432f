from tests.samples import write


def test_imports_are_listed_latest_first_and_each_leads_to_what_it_added(site):
    page = site.page("/data")
    assert page.table("Imports", "Added") == [("20",), ("4,800",), ("600",), ("600",), ("600",), ("200",)]
    assert "impression 4,000, click 800" in site.page(page.link("events.csv")).text


def test_a_row_that_was_set_aside_is_shown_with_its_line(own_site, pusula):
    rows = "timestamp,user_id,type\n2025-03-03 09:00,u,click\nnever,u,click\n"
    pusula("import", "events", write("events.csv", rows), "--skip-bad")
    page = own_site.page("/data")
    assert page.table("Imports", "Added", "Set aside") == [("1", "1")]
    ((line, row),) = own_site.page(page.link("events.csv")).table("Rows set aside", "Line", "Row")
    assert (line, "never" in row) == ("3", True)
