"""Record linkage: finding the rows that belong together, from an ID, from copies or near copies."""
