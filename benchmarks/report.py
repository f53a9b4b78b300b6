"""Prints figures against their targets."""

import statistics


class Report:
    def __init__(self):
        self.missed = 0

    def figure(self, what, value):
        print(f"  {what:<58}{value}", flush=True)

    def target(self, what, value, wanted, met):
        self.missed += not met
        print(f"  {what:<58}{value:<14}target {wanted}: {'met' if met else 'MISSED'}", flush=True)

    def ratio(self, what, ratio, at_least):
        self.target(what, f"{ratio:.1f}×", f"{at_least}×", ratio >= at_least)

    def share(self, what, share, at_least):
        self.target(what, f"{share:.2f}", f"{at_least}", share >= at_least)

    def seconds(self, what, seconds, under):
        self.target(what, f"{seconds * 1000:.0f} ms", f"under {under} s", seconds < under)


def p95(values):
    return statistics.quantiles(values, n=20, method="inclusive")[-1]
