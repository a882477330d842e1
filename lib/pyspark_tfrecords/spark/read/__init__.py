"""Getting rows into and out of DataFrames."""
