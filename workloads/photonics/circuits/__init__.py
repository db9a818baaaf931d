"""What a circuit is, and where one comes from: the built-in mesh, Perceval, or a file. Nothing here simulates."""
