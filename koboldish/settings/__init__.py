"""Each setting is declared once; its flag, its config key and its reference entry follow."""
