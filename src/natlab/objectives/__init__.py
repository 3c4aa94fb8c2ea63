"""Objectives: what a network is trained to do, as a loss on one batch."""
