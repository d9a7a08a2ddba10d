"""Running a job in an image. Nothing else starts a container."""
