"""A model in other forms. Each module is imported on first use, by the `Model` method that needs it."""
