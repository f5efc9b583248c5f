"""Reading and writing bags and tables."""
