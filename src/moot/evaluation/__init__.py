"""Evaluate teams: measure how often a team gets a set of cases right, at what cost, and compare it with others."""

from moot.evaluation._cases import read_cases
from moot.evaluation._contestants import member_named, single_agent
from moot.evaluation._evaluation import Evaluation

__all__ = ["Evaluation", "member_named", "read_cases", "single_agent"]
