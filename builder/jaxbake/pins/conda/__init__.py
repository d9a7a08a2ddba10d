"""Readers of conda's and pixi's files."""
