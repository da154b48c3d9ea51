"""`classify --ray`: the same classifier in a pool of Ray Data actors, which write Parquet parts."""
