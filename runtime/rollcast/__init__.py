"""Rollcast."""
