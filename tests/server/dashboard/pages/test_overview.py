import re

from pusula_jobs.worker import Worker
from tests.samples import OFFLINE, TWO, load_events, load_offline, spec_file, traffic, write


def listed(page):
    return [name for name, address in page.links if address.startswith("/experiments/")]


def test_it_leads_with_the_disagreements_and_each_count_is_a_filter(site):
    page = site.page("/")
    assert "Offline and online disagree in 1 of 4 experiments. 2 need a decision." in page.text
    assert listed(page) == ["lost", "mixed", "draft", "won"]
    assert listed(site.page("/" + page.link("1 Reversal"))) == ["lost"]
    assert listed(site.page("/" + page.link("2 need a decision."))) == ["lost", "mixed"]
    assert listed(site.page("/?owner=bo&q=NEW")) == ["mixed"]


def test_a_gain_has_its_dot_right_of_the_middle_a_loss_left_and_a_draft_none(site):
    def sides(key):
        dots = re.findall(r'<circle cx="([\d.]+)%"', site.page(f"/?q={key}").markup)
        return ["right" if float(each) > 50 else "left" for each in dots]

    assert (sides("lost"), sides("draft")) == (["right", "left"], [])


def test_an_empty_installation_leads_to_the_first_step(own_site):
    assert own_site.page("/").link("Register one") == "/register"


def test_disagreements_come_first_and_every_kind_of_experiment_has_a_page(own_site, pusula, workspace):
    site = own_site.client
    load_offline(pusula, old=0.3, new=0.6)
    kinds = {
        "1-agree": ((0.15, 0.25), {}),
        "2-unconfirmed": ((0.2, 0.2), {}),
        "3-invalid": ((0.2, 0.2), {"variants": [*TWO, {"name": "c"}]}),
        "4-reversal": ((0.25, 0.15), {}),
        "5-no-offline": ((0.2, 0.2, 0.3), {"variants": [*TWO, {"name": "c"}], "offline": None}),
        "6-draft": (None, {"start": None, "end": None, "offline": None}),
        "7-broken": (None, {"online": {"metric": "ctrr"}}),
    }
    pusula("import", "users", write("u.csv", "user,plan\nu1,free\n1-agreeu2,paid\n"))
    for key, (rates, fields) in kinds.items():
        pusula("experiment", "apply", spec_file(**{"key": key, "offline": OFFLINE, "segments": ["plan"], **fields}))
        if rates:
            log = traffic(seed=1, rates=rates, days=(0, 14))
            load_events(pusula, log.assign(experiment=key, user_id=key + log.user_id))
    assert "Not analysed yet" in site.get("/experiments/1-agree").text
    Worker(workspace).tick()

    order = re.findall(r'href="/experiments/(\d)', site.get("/").text)
    assert order == list("4235176")
    pages = {key: site.get(f"/experiments/{key}").raise_for_status().text for key in kinds}
    assert "Did you mean ctr?" in pages["7-broken"]
    assert "do not act on these numbers" in pages["3-invalid"]
    assert "No offline result" in pages["5-no-offline"]


def test_names_stay_text(own_site, pusula, workspace):
    site, name = own_site.client, '<img src=x onerror="alert(1)"> ş? #1 %'
    pusula("experiment", "apply", spec_file(key=name, title=name, owner=name, variants=[{"name": name}, {"name": "b"}]))
    Worker(workspace).tick()
    overview = site.get("/").text
    page = site.get(re.search(r'href="(/experiments/[^"]+)"', overview)[1]).raise_for_status().text
    for text in (overview, page):
        assert "<img src=x" not in text
        assert "&lt;img src=x" in text
