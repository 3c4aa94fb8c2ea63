"""What a study shows: progress, the score table, the report and MLflow."""
