"""Candidates, evidence and belief propagation, and the stages built on them."""
