"""Trials, runs and the policy's process."""
