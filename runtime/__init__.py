"""Running, saving and loading compiled models. It imports nothing of the compiler."""
