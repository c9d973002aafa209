"""Running code that was built for another CPU or an absent GPU, to check its results."""
