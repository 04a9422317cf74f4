"""What every part shares: samples, errors, files, progress, labels and anatomies."""
