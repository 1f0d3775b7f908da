"""Candidates, evidence and belief propagation: the model, and the engine that runs it."""
