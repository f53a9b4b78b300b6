"""The formats that `signals.formats` can turn on. Each has an entry point, as a third party's does."""
