"""What jaxnn needs of JAX and of the machine. Nothing in here knows of models or fits."""
