"""One recipe for each method. Importing them does not load scikit-learn."""
