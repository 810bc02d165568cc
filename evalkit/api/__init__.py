"""The Python interface, which joins what the layers below keep apart."""
