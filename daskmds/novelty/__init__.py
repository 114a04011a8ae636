"""Which frames of a series are unlike their past."""
