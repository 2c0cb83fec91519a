"""The pictures that the shapes model knows: one shape, in one style and one colour, 128 px square.

A prompt names shape, style and colour; the pose is free. Rendering one pose in two styles gives the
exact answer to a structure-guided translation, and two shapes in one style that of a
style-guided one.
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

SIZE = 128
LATENT_SCALE = 0.18215  # from the VAE's latents to the model's
SHAPES = ("circle", "square", "triangle", "star", "heart", "cross")
STYLES = ("sketch", "neon", "poster", "watercolor", "striped")
PAINTS = {
    "red": (0.88, 0.13, 0.13),
    "orange": (0.98, 0.55, 0.08),
    "yellow": (0.95, 0.85, 0.10),
    "green": (0.13, 0.70, 0.25),
    "blue": (0.13, 0.38, 0.92),
    "purple": (0.62, 0.20, 0.82),
}
COLORS = tuple(PAINTS)
WORDS = SHAPES + STYLES + COLORS
_OVERSAMPLE = 2


@dataclass(frozen=True)
class Scene:
    shape: str
    style: str
    color: str
    seed: int  # fixes pose, backdrop and texture

    @property
    def prompt(self) -> str:
        return f"a {self.color} {self.shape}, {self.style}"


def random_scene(seed: int) -> Scene:
    """Seeds below 100,000 are reserved for training."""
    rng = np.random.default_rng([seed, 0])
    shape, style, color = (str(rng.choice(words)) for words in (SHAPES, STYLES, COLORS))
    return Scene(shape, style, color, seed)


def outline(shape: str) -> np.ndarray:
    """Corners of the shape as complex numbers, about one unit from its centre."""

    def ring(n: int) -> np.ndarray:
        return -1j * np.exp(2j * np.pi * np.arange(n) / n)

    t = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    heart_y = 13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t) + 2
    arm = np.array([0.33 - 0.33j, 1 - 0.33j, 1 + 0.33j])
    return {
        "circle": 0.9 * ring(64),
        "square": 1.05 * ring(4) * np.exp(0.25j * np.pi),
        "triangle": 1.1 * ring(3) + 0.2j,
        "star": 1.1 * ring(10) * np.tile([1, 0.48], 5),
        "heart": np.sin(t) ** 3 - 1j * heart_y / 16,
        "cross": np.concatenate([arm * 1j**k for k in range(4)]),
    }[shape]


def silhouette(scene: Scene, oversample: int = 1) -> np.ndarray:
    """Boolean mask of the shape."""
    rng = np.random.default_rng([scene.seed, 1])
    radius = rng.uniform(0.24, 0.40)
    centre = complex(*rng.uniform(radius + 0.06, 0.94 - radius, 2))
    corners = outline(scene.shape) * radius * np.exp(1j * rng.uniform(-0.4, 0.4)) + centre
    side = SIZE * oversample
    canvas = Image.new("1", (side, side))
    ImageDraw.Draw(canvas).polygon([(p.real * side, p.imag * side) for p in corners], fill=1)
    return np.array(canvas)


def render(scene: Scene) -> np.ndarray:
    """RGB picture, float32 in 0..1, shape (128, 128, 3)."""
    rng = np.random.default_rng([scene.seed, 2])
    inside = silhouette(scene, _OVERSAMPLE)
    to_edge = ndimage.distance_transform_edt(inside) + ndimage.distance_transform_edt(~inside)
    to_edge, fill = to_edge[..., None] / _OVERSAMPLE, inside[..., None].astype(float)
    paint = np.clip(PAINTS[scene.color] + rng.normal(0, 0.03, 3), 0, 1)
    tint = rng.uniform(-1, 1, 3)
    rows = np.arange(len(inside))[:, None, None] / _OVERSAMPLE

    if scene.style == "sketch":
        ground, ink, cover = 0.95 + 0.02 * tint, 0.7 * paint, to_edge < 2
    elif scene.style == "neon":
        ground = 0.06 + 0.04 * tint + 0.85 * paint * np.exp(-to_edge / 6)
        ink, cover = 0.6 + 0.4 * paint, to_edge < 1.6
    elif scene.style == "poster":
        ground, ink, cover = 0.27 + 0.12 * tint, paint, fill
    elif scene.style == "watercolor":
        blots = ndimage.zoom(rng.uniform(0.2, 0.75, (6, 6)), len(inside) / 6)[..., None]
        ground, ink = (0.93, 0.87, 0.74) + 0.03 * tint, paint
        cover = fill * np.clip(blots + 0.45 * np.exp(-to_edge / 2.5), 0, 1)
    else:
        ground = 0.62 + 0.07 * tint
        ink, cover = np.where(rows % 16 < 8, paint, 0.98), fill

    picture = np.clip(ground * (1 - cover) + ink * cover, 0, 1)
    return picture.reshape(SIZE, _OVERSAMPLE, SIZE, _OVERSAMPLE, 3).mean((1, 3)).astype(np.float32)
