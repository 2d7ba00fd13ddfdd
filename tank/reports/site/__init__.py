"""The dashboard: one page, which shows a whole history or a single night."""
