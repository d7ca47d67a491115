"""Settings and assembly: the only place that names concrete parts."""
