"""All that the modules of nn.py need from PyTorch. Only private.py uses torch's private parts."""
