"""One small class a rule: its settings and files, and the work that it does with them."""
