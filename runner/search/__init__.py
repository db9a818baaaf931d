"""A search: Optuna proposes trials, and each becomes ordinary cases of the study."""
