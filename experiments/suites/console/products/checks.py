"""Checks that the built-in ones cannot express."""


def chart_of_size(workspace, name, width, height):
    """A PNG of that size with something drawn on it. What it shows is not judged."""
    from matplotlib.image import imread

    try:
        pixels = imread(workspace / name, format="png")
    except (OSError, SyntaxError, ValueError):
        return False, f"{name} is not a PNG image"
    if pixels.shape[:2] != (height, width):
        return False, f"{name} is {pixels.shape[1]} by {pixels.shape[0]} pixels, not {width} by {height}"
    drawn = (pixels != pixels[0, 0]).any()
    return drawn, f"{name} is {'a drawing of the right size' if drawn else 'blank'}"
