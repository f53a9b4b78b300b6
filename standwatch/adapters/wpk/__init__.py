"""Workflow packages (WPK): a fix published as one YAML file, run as steps of the engine."""
