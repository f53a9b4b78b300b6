"""Answers for `tests.adapters.service.Service` that inflate to 2 GiB."""

import functools
import gzip


@functools.cache
def gzip_once():
    return 200, gzip.compress(b" " * 2**20) * 2048, {"Content-Encoding": "gzip"}


@functools.cache
def gzip_in_gzip():
    return 200, gzip.compress(gzip_once()[1]), {"Content-Encoding": "gzip, gzip"}
