"""Runbooks: how a proposal's steps are drafted, what their expressions see, and which of them runs next."""
