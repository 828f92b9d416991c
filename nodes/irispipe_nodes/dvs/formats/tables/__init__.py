"""Events in rows and columns: text, CSV, numpy's files and HDF5."""
