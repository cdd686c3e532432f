"""Stored data in, one result out: an experiment's analysis, a leaderboard, a plan."""
