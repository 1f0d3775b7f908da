"""Training and measurements that fill a camera's profile."""
