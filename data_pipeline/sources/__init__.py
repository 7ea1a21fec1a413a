"""Readers for the places where shots are kept."""
