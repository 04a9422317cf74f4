"""The steps and pipelines that compare veins."""
