"""What a camera's rays are cast onto: a plane, a DSM or a mesh."""
