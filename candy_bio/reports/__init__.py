"""Runs, their folders, and their tables for the terminal, JSON, Markdown, LaTeX, CSV and HTML."""

from candy_bio.core.tables.formats import FORMATS
from candy_bio.reports.folder import save_runs
from candy_bio.reports.rendering import render
from candy_bio.reports.study import Study
from candy_bio.runs.folder import load_runs
from candy_bio.runs.fusing import fuse_runs
from candy_bio.runs.run import Run

__all__ = ["FORMATS", "Run", "Study", "fuse_runs", "load_runs", "render", "save_runs"]
