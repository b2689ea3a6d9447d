"""Data in the partitions of a Dask DataFrame. Only this package imports Dask."""
