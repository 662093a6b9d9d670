"""Every public function under JAX's transformations, on meshes and exported."""
