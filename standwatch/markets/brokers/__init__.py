"""Where orders go, and the checks that they pass first."""
