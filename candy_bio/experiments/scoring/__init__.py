"""From templates and features to scores: a matcher's trials, and a detector's presentations."""
