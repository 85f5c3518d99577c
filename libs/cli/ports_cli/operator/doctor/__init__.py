"""The checks behind `ports doctor`. None of them changes anything or calls a model."""
