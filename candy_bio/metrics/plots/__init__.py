"""DET, ROC and other plots of scores."""
