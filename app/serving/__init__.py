"""The model registry and the request pipeline."""
