"""The glossary's words, for a reader who knows no statistics."""

from dataclasses import dataclass
from functools import cache

from pusula.data.readers.offline.inputs import load_run, load_truth
from pusula.methods.ranking.explain import Explanation, explain
from pusula.methods.ranking.judged import judge_run
from pusula.methods.ranking.names import parse_metrics

TERMS = {
    "An experiment": {
        "Experiment, A/B test": "Users are split at random into groups, and each group gets another model. "
        "The groups are alike in everything else, so a clear difference between them comes from the model.",
        "Interleaving": "A test in which every user gets one list, mixed from two models. A click counts for the model "
        "that put the item there. It needs fewer users than an A/B test, and shows only which model users prefer.",
        "Variant": "One of those groups, with the model that it gets.",
        "Control": "The variant with what you have today. The others are compared with it.",
        "Unit": "What is split at random. It is the user, unless whole accounts, households or sessions get a variant.",
        "Weight": "A variant's share of the users. A phase is a period in which the weights stay the same.",
        "Online": "What real users did in the experiment.",
        "Offline": "How a model scores on past data. It needs no users, so it is quick, but it can mislead.",
        "Exposure": "The moment when a user first meets a variant. Their events count from then on.",
        "Impression": "One item that was shown to one user. A list of ten items is ten impressions.",
        "Surface": "A place in the product that shows items, such as the home feed or the search box.",
        "Segment": "A part of the users, such as those on iOS, for which the result is shown separately.",
        "Guardrail": "A metric that must not get worse, whatever the main one does.",
        "Amendment": "A change after the start to something that decides the result. It shows with every result, "
        "because whoever has seen the numbers could pick the rules that flatter them.",
    },
    "Reading a result": {
        "Advice": "What to do: ship the new model, keep the control, wait for more data, or check something first.",
        "Turn": "A day on which the lift changed for good, as when a retrained model breaks.",
        "Forecast": "The online lift to expect before a test, from how offline lifts turned out in your past tests.",
        "Shrunk lift": "The lift to expect after shipping. A winner is partly picked for being lucky, so its measured "
        "lift is usually too high. This figure draws it toward what your past tests make likely.",
        "Replay": "An estimate of the clicks that a new model would have got, from lists that users really saw.",
        "Preference": "The result of interleaving. If the new model's items get 55 clicks and the control's 45, the "
        "preference is +10%. It is not a lift: it does not say that there will be 10% more clicks.",
        "Lift": "The change compared with the control. If 5.0% of the control's items are clicked and 5.5% of the "
        "variant's, the lift is +10%.",
        "Interval": "Other users would have given a slightly different lift. The interval is the range in which the "
        "true lift probably lies: 95 of 100 such ranges hold it. If it includes zero, there may be no effect.",
        "Better, worse": "The difference is too large to be put down to luck in who landed in which group.",
        "Margin": "The smallest change that matters to you. By default it is 1%.",
        "Flat": "The whole interval lies inside the margin, so any difference is too small to matter.",
        "Unclear": "There is too little data to tell. It does not mean that the models are equal.",
        "Leader, winner": "The leader has the best number so far. It is a winner only once luck is ruled out.",
        "p": "If the models were really equal, how often would luck give a difference this large? A p of 0.01 means "
        "once in 100 experiments. It is not the chance that the result is wrong.",
        "Adjusted p": "With many comparisons, one will look good by luck. This p is raised to allow for that.",
        "Error rate (alpha)": "How often you accept that luck names a winner among equal models. By default 5%. "
        "A result is significant if its adjusted p is below that.",
        "Hybrid test": "The usual test. You may look at it every day, and stop when it is clear. It also has one final "
        "look, at its planned end.",
        "Final look": "The reading of a hybrid test at its planned end. It finds smaller lifts than the daily looks "
        "do. Stopping earlier gives it up, and running on earns no second one.",
        "Sequential test": "A test that you may look at every day, and stop when it is clear. It pays for that with "
        "wider intervals.",
        "Fixed test": "A test that is read once, on a day chosen in advance.",
        "CUPED": "People who clicked a lot before the experiment also do so during it. Taking that known part away "
        "leaves less noise, so the answer comes sooner.",
        "Power": "The chance that an experiment finds a gain that is really there. Durations aim at 80%.",
        "Percentile": "The 90th percentile is the value that 90 of 100 events stay at or below.",
        "Sample ratio mismatch": "The groups' sizes are further from their weights than luck allows. Something has "
        "lost or moved users, so the groups are no longer alike.",
        "Likely bot": "A user with far more events than people have, or who clicks on everything or nothing. "
        "Such users are left out of every result.",
        "Tracking gap": "A day on which one variant logged far more or far fewer events than usual.",
        "Exploratory": "A question that was asked after seeing the data. Its answer suggests the next experiment, "
        "and does not decide this one.",
    },
    "Offline data": {
        "Query": "What a list is made for: a user, an item or a search.",
        "Ground truth": "For each query, the items that are known to be good answers. Those items are relevant.",
        "Grade": "How good an answer an item is. An item with no grade is unjudged, and counts as not relevant.",
        "Unsettled": "One run scores clearly higher than another, but perhaps only because more of its items have a "
        "grade. A sample of labels, drawn on the leaderboard's Labels tab, settles it.",
        "Run": "One model's lists for the queries of a ground truth.",
        "Hit": "A relevant item in a list. Its rank is its place, counted from the top.",
        "k, cut-off": "How far down the list a metric looks. P@10 looks at the top 10.",
        "Training side": "The data that the models learned from.",
        "Leakage": "A model has seen the answers that it is scored on, so its score is too good.",
        "Track record": "How often an offline metric has picked the model that then won with users.",
        "Kendall's τ": "How alike two orders are: 1 if they are the same, 0 if unrelated, and −1 if opposite.",
    },
}
# Each metric of the example, in words. The numbers beside them are computed.
_WORKED = {
    "P@5": "Precision: how much of the list is good? 3 of the 5 items are hits.",
    "R@5": "Recall: how much of what is good did the list find? It has 3 of the 4 relevant items.",
    "MRR@5": "Reciprocal rank: how soon does the first hit come? Rank 1 gives 1, rank 2 would give 1/2, and so on.",
    "MAP@5": "Average precision: at each hit, take the share of hits so far: 1/1, 2/3 and 3/4. "
    "Add them up, and divide by the 4 relevant items.",
    "nDCG@5": "A hit earns less the lower it is: 1 at rank 1, 0.5 at rank 3 and 0.43 at rank 4. "
    "Divide their sum by what a perfect list would earn, with all 4 relevant items on top.",
}


@dataclass(frozen=True)
class WorkedExample:
    explanation: Explanation
    words: dict[str, str]


@cache
def worked_example() -> WorkedExample:
    liked, listed = ["Alien", "Brazil", "Casablanca", "Dune"], ["Alien", "Titanic", "Brazil", "Casablanca", "Up"]
    truth, run = load_truth({"user": liked})[0], load_run({"user": listed})
    return WorkedExample(explain(judge_run(truth, run), "user", parse_metrics(_WORKED)), _WORKED)
