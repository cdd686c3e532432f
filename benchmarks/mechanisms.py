"""Ways of planting each cause in a World. `s` is the strength, from 0 to 1."""

import numpy as np

from benchmarks.worlds import EVERYONE, ITEMS, NEW, OLD, USERS


def named_fallback(w, s):
    w.better(0.9)
    w.fallback, w.fallback_share = np.broadcast_to(w.rng.random(ITEMS), (USERS, ITEMS)), 0.3 + 0.35 * s


def silent_reranker(w, s):
    w.better(0.9)
    w.fallback = w.scores[NEW] + (0.7 + 1.5 * s) * w.rng.normal(size=(USERS, ITEMS))
    w.fallback_share, w.names_model = 1, False


def loyal_users_overweighted(w, s):
    w.better(0.6, w.loyal)
    w.better(2.2 + 2 * s, ~w.loyal)
    w.in_truth = w.rng.random(USERS) < np.where(w.loyal, 0.95, 0.2 - 0.12 * s)


def newcomers_absent(w, s):
    w.loyal = w.rng.random(USERS) < 0.4 - 0.15 * s
    w.better(0.6, w.loyal)
    w.better(4, ~w.loyal)
    w.in_truth = w.loyal


def head_queries_lost(w, s):
    """In search, a few queries have most of the traffic, and the new model wins only the rest."""
    demand = 1 / np.arange(5, USERS + 5) ** (1.1 + 0.3 * s)
    w.demand, w.in_truth[:], w.seen[:] = demand / demand.sum(), True, False
    w.better(0.8)
    w.better(2.5, slice(150))


def long_tailed_exposure(w, s):
    promotion = -(0.9 + 0.5 * s) * np.log(w.rng.permutation(ITEMS) + 2)
    w.exposure *= np.exp(promotion)
    w.scores[NEW] += 1.6 * promotion + w.noise[NEW] - 0.3 * w.appeal


def blockbusters(w, s):
    hits = w.rng.permutation(ITEMS)[:12]
    w.exposure[:, hits] = 12 + 25 * s
    w.scores[NEW][:, hits] += 4


def pooled_from_one_model(w, s):
    w.better(1.5)
    ranks = (-w.scores).argsort(axis=2).argsort(axis=2)
    judged = (ranks[NEW] < 20) | ((ranks[OLD] < 20) & (w.rng.random((USERS, ITEMS)) < 0.5 - 0.3 * s))
    w.grades = np.where(judged, 1.0 * (w.rng.random((USERS, ITEMS)) < 2 * w.affinity), np.nan)


def logged_under_one_model(w, s):
    w.better(2.2 + 2 * s)
    w.exposure = np.exp(1.5 * w.noise[NEW])


def short_carousel(w, s):
    w.depth = 4 - round(2 * s)
    w.reorder(range(w.depth, 10))


def long_page(w, s):
    w.metric, w.depth, w.decay = f"P@{5 - round(2 * s)}", 20, 0
    w.reorder(range(5 - round(2 * s)))


def repeats(w, s, kind="click", share=1.0):
    w.better(1.5)
    habits = np.zeros_like(w.seen)
    habits[EVERYONE, w.rng.integers(ITEMS, size=(USERS, 2 + round(3 * s)))] = w.rng.random((USERS, 1)) < share
    w.seen, w.seen_as = w.seen | habits, kind
    w.grades = np.where(habits & (w.rng.random(habits.shape) < 0.5), 1.0, w.sample_truth())
    w.scores[NEW] += 20 * habits
    w.click = lambda user, item, age: np.where(habits[user, item], 0.2, 1)


def wish_lists(w, s):
    repeats(w, s, "save", 0.5)


def memorised(w, s, until=-5):
    w.better(2)
    w.scores[NEW] += 20 * (~np.isnan(w.sample_truth()) & (w.rng.random((USERS, ITEMS)) < 0.15 + 0.3 * s))
    w.trained_until = until


def overlapping_days(w, s):
    memorised(w, s / 2, until=-19 + round(3 * s))


def new_arrivals(w, s):
    """The old model is content-based, and lists items that came out after the ground truth."""
    w.better(1.0)
    w.fresh[: 25 + round(35 * s)] = True
    w.affinity[:, w.fresh] = np.minimum(2 * w.affinity[:, w.fresh], 0.9)
    w.scores[OLD][:, w.fresh] += 1.2
    w.scores[NEW][:, w.fresh] = -99


def dated_arrivals(w, s):
    new_arrivals(w, s)
    w.dates_fresh, w.seen[:] = True, False


def one_good_item(w, s):
    w.metric = "MRR@10"
    w.reorder([0])
    w.exposure = w.affinity ** (1 + 5 * s) * np.exp(2 * w.appeal)


def hits_at_the_bottom(w, s):
    w.metric, w.decay = "R@10", 1
    w.reorder(range(3 + round(s), 10))


def clickbait(w, s):
    w.better(0.8)
    w.save = lambda user, item, age: np.where(w.arm[user] == NEW, 0.55 - 0.25 * s, 1)


def users_leave(w, s):
    w.better(0.7)
    w.visits[(w.arm == NEW) & (w.rng.random(USERS) < 0.25 + 0.2 * s)] = 1


def curiosity(w, s):
    w.better(1.1)
    w.click = lambda user, item, age: np.where(w.arm[user] == NEW, 0.85 + (0.6 + 0.6 * s) * np.exp(-age / 2.5), 1)


def first_visit_only(w, s):
    w.better(1.1)
    w.click = lambda user, item, age: np.where((w.arm[user] == NEW) & (age < 1), 1.5 + 0.6 * s, 1)


def idle_bots(w, s):
    w.better(1.0)
    bots = (w.arm == NEW) & (w.rng.random(USERS) < 0.015)
    w.visits[bots] = 60 + round(90 * s)
    w.click = lambda user, item, age: ~bots[user]


def devoted_fans(w, s):
    w.better(1.0)
    fans = w.rng.permutation(USERS) < 22
    w.visits[fans] = 60 + round(60 * s)
    w.click = lambda user, item, age: np.where(fans[user] & (w.arm[user] == OLD), 4, 1)


def scrolled_deeper(w, s):
    w.better(1.0)
    w.depth, w.decay, w.goes_on[:] = 20, 1, (0.4, 0.75 + 0.1 * s)


def pages_preloaded(w, s):
    """The new variant logs every page as shown."""
    w.better(1.1)
    w.depth, w.decay, w.goes_on[:] = 15, 0.7 + 0.3 * s, (0.4, 1)


def feed_clicks_taken(w, s):
    w.better(0.8)
    w.feed_clicks[NEW] = 0.7 - 0.15 * s


def feed_skipped(w, s):
    w.better(0.8)
    w.feed_visits[NEW] = 0.7 - 0.15 * s


def clear_win(w, s):
    w.better(0.9 - 0.4 * s)


def equal_models(w, s):
    w.decay = s


def slight_win_on_a_skewed_catalogue(w, s):
    popularity = (0.3 + 0.5 * s) * w.rng.normal(size=ITEMS)
    w.appeal += popularity
    w.affinity = 0.5 / (1 + np.exp(2.6 - w.appeal))
    w.scores += popularity
    w.better(1.05)
    w.in_truth = w.rng.random(USERS) < np.where(w.loyal, 0.95, 0.5)
    w.depth = 6


def worse_at_everything(w, s):
    """A true reversal with none of the causes, as when the new model is slow."""
    w.better(1.0)
    w.click = lambda user, item, age: np.where(w.arm[user] == NEW, 0.75 - 0.15 * s, 1)


PLANTED = {
    "serving_mismatch": (named_fallback, silent_reranker),
    "population_shift": (loyal_users_overweighted, newcomers_absent, head_queries_lost),
    "popularity_bias": (long_tailed_exposure, blockbusters),
    "unjudged_items": (pooled_from_one_model, logged_under_one_model),
    "cutoff_mismatch": (short_carousel, long_page),
    "seen_items": (repeats, wish_lists),
    "leakage": (memorised, overlapping_days),
    "stale_truth": (new_arrivals, dated_arrivals),
    "metric_conflict": (one_good_item, hits_at_the_bottom),
    "objective_mismatch": (clickbait, users_leave),
    "novelty_effect": (curiosity, first_visit_only),
    "heavy_users": (idle_bots, devoted_fans),
    "position_mix": (scrolled_deeper, pages_preloaded),
    "cannibalisation": (feed_clicks_taken, feed_skipped),
}
CLEAN = (clear_win, equal_models, slight_win_on_a_skewed_catalogue, worse_at_everything)
