"""A result's images, in a form that every provider takes. The store keeps them as they came."""

from dataclasses import replace
from io import BytesIO

from evalkit.calls import Image
from evalkit.drivers.model.messages import ToolResult

_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# Anthropic's limits, which are the strictest: 5 MiB as base64, and 2000 pixels once a request holds many images.
_MOST_BYTES, _LONGEST_SIDE = 5 * 2**20 * 3 // 4, 2000


def with_sendable_images(result: ToolResult, drop: bool) -> ToolResult:
    """Shrink each image that is too large, and put a note in the place of each that cannot be sent."""
    kept, notes = [], []
    for image in result.images:
        if not drop and image.media_type in _TYPES and (fitted := _fitted(image)):
            kept.append(fitted)
        else:
            notes.append(f"[{image.media_type} image not shown]")
    return replace(result, images=kept, text="\n".join(filter(None, [result.text, *notes])))


def _fitted(image: Image) -> Image | None:
    from PIL import Image as pillow

    is_small = len(image.data) <= _MOST_BYTES
    try:
        with pillow.open(BytesIO(image.data), formats=["PNG", "JPEG", "GIF", "WEBP"]) as picture:
            if is_small and max(picture.size) <= _LONGEST_SIDE:
                true_type = picture.get_format_mimetype()  # a wrongly declared one is refused
                return Image(true_type, image.data) if true_type in _TYPES else image
            picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
            shrunk = pillow.new("RGBA", picture.size, "white")
            shrunk.alpha_composite(picture.convert("RGBA"))
    except pillow.DecompressionBombError:
        return None
    except (OSError, ValueError):
        return image if is_small else None  # the provider may read what Pillow cannot
    for kind in ("png", "jpeg"):
        shrunk.convert("RGB").save(encoded := BytesIO(), kind)
        if encoded.tell() <= _MOST_BYTES:
            return Image(f"image/{kind}", encoded.getvalue())
    return None
