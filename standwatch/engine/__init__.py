"""Intake, planning, applying, verifying and recovery. It knows no framework and no adapter."""
