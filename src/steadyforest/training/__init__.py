"""The methods: from a dataset to a fitted forest."""
