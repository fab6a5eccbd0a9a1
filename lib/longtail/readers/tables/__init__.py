"""Delta and Iceberg tables are read by their own libraries, one data file at a time."""
