"""The bundled platforms, and the scripts that fit them."""
