"""The library's front: scikit-learn estimators, and each stage as a function."""
