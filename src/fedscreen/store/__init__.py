"""Where row-wise work runs: on threads or on a Dask cluster, over files in a private folder."""
