"""The HTTP service over the glmengine library."""
