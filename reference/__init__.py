"""Independent implementations and recorded outside results. Nothing here imports JAX or jaxnn."""
