"""Loopback stand-ins for the model vendors, for tests and benchmarks.

Requests and replies are checked against the types in each vendor's SDK, which are generated from its
API document, and against the rules that the vendor documents beyond those types.
"""
