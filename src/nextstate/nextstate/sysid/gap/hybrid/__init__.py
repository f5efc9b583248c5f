"""Networks around an engine, for what no parameter expresses."""
