"""The steps and pipelines that detect attacks."""
