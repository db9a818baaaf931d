"""The reference simulator: plain array code on the backend's own library, with a written-out adjoint."""
