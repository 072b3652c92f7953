"""Plots and pages, drawn from results tables alone."""
