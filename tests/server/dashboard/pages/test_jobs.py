def test_a_job_leads_to_its_own_runs(site):
    page = site.page(site.page("/jobs").link("leaderboard"))
    assert page.table("Job runs", "Job", "Tries", "Result") == [("leaderboard march", "1", "done")]
    assert site.page("/jobs?status=failed").table("Job runs", "Job") == []


def test_a_run_that_is_asked_for_is_queued_and_the_page_says_why_it_waits(own_site):
    reply = own_site.client.post("/jobs/run", data={"job": "report"})
    assert "1 run of the job report is queued. No worker is running, so it waits" in reply.text
    assert own_site.page("/jobs").table("Job runs", "Result") == [("queued",)]
