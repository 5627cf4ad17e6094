"""What can be predicted: classes, numbers and survival, each with its scores."""
