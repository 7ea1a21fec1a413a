"""Shots from an MDSplus server."""
