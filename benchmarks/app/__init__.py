"""The application around the science: start-up, tables, reports, and how each feature grows."""
