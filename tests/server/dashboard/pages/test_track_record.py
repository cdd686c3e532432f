from tests.samples import OFFLINE, TWO, analyse, load_offline, traffic

ADDRESS = "/track-record?online=ctr&offline=MRR"


def test_the_history_and_the_registered_tests_are_counted_together(site):
    # MRR was right in 9 of the 10 past tests and in won. The treatment won in 6 of them and in won.
    # The offline side of lost leaked, so it does not count.
    page = site.page(ADDRESS)
    assert "MRR pointed the same way as ctr in 10 of 11 decided experiments" in page.text
    metrics = page.table("Offline metrics", "Offline metric", "Right", "Of", "Rate", "Always ship")
    assert ("MRR", "10", "11", "90.9%", "7") in metrics


def test_misses_come_first_and_only_a_registered_experiment_has_a_link(site):
    page = site.page(ADDRESS)
    rows = page.table("Experiments", "Experiment", "Offline gain", "Online gain", "The offline metric")
    assert (rows[0], rows[1][3]) == (("past0", "+10.0%", "-5.0%", "Missed"), "Same way")
    assert (page.link("won"), "past0" in dict(page.links)) == ("/experiments/won", False)


def test_a_launch_shows_what_was_measured_beside_what_to_expect(site):
    page, (launch,) = site.page("/track-record/shipped"), site.json("/api/v1/shipped")["launches"]
    assert "1 launch measured a gain" in page.text
    rows = page.table("Launches", "Experiment", "Variant", "Measured", "Expected")
    assert rows == [("won", "b new", "+50.0%", f"{launch['shrunk']:+.1%}")]
    assert page.link("won") == "/experiments/won"


def test_a_period_with_no_launch_says_so(site):
    assert "No decision to ship is recorded" in site.page("/track-record/shipped?until=2025-03-01").text


def test_it_names_the_pair_and_says_when_a_sign_is_turned(own_site, pusula):
    """c leads offline, and b has the fewest clicks, which is the aim here."""
    load_offline(pusula, old=0.2, new=0.5, third=0.8)
    fewer = {"fewer": {"type": "ratio", "of": "click", "per": "impression", "lower_is_better": True}}
    variants = [*TWO, {"name": "c", "model": "third"}]
    fields = {"variants": variants, "offline": OFFLINE, "metrics": fewer, "online": {"metric": "fewer"}}
    analyse(pusula, traffic(rates=(0.3, 0.1, 0.3)), surface="all", **fields)
    pusula("job", "run", "track-record")
    page = own_site.page("/track-record?online=fewer&offline=MRR")
    ((compared, gain),) = page.table("Experiments", "Compared", "Online gain")
    assert compared == "third against new (two treatments) Lower is better for fewer, so a fall is a gain."
    assert gain.startswith("-")


def test_it_opens_at_the_metrics_that_the_experiments_are_judged_by(own_site, pusula):
    load_offline(pusula, old=0.2, new=0.5)
    analyse(pusula, traffic(rates=(0.1, 0.3)), surface="all", offline={**OFFLINE, "metric": "ndcg@10"})
    first = pusula.json("track-record")["records"][0]
    assert (first["online_metric"], first["predictors"][0]["metric"]) == ("ctr", "nDCG@10")
    assert "nDCG@10 pointed the same way as ctr" in own_site.page("/track-record").text
