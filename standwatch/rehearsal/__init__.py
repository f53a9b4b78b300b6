"""Spec tests, backtests and explanations: the policy functions of production, on a clock that is passed in."""
