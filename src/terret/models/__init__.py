"""Model providers: one file a wire protocol, and their quirks as rows of data."""
