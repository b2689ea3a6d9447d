"""The one way to the rows: handles to columns, and sums of kernels over blocks of rows."""
