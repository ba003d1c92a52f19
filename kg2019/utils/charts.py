"""SVG line charts, rendered without a plotting library."""

from collections.abc import Sequence
from html import escape

WIDTH, HEIGHT = 400, 280
_LEFT, _RIGHT, _TOP, _BOTTOM = 55, 385, 15, 235
_TICK_COUNT = 5

type Point = tuple[float, float]


def render_line_chart(points: Sequence[Point], x_label: str, y_label: str, axis_limits: Point) -> str:
    """Return an `<svg>` element whose axes range from 0 to `axis_limits`."""

    def to_pixels(x: float, y: float) -> Point:
        x, y = x / axis_limits[0], y / axis_limits[1]
        return round(_LEFT + (_RIGHT - _LEFT) * x, 1), round(_BOTTOM - (_BOTTOM - _TOP) * y, 1)

    shapes = []
    for tick in range(_TICK_COUNT + 1):
        x, y = (limit * tick / _TICK_COUNT for limit in axis_limits)
        pixel_x, pixel_y = to_pixels(x, y)
        shapes += [
            f'<path d="M{_LEFT} {pixel_y}H{_RIGHT}M{pixel_x} {_TOP}V{_BOTTOM}" stroke="#e2e2e2"/>',
            f'<text x="{pixel_x}" y="{_BOTTOM + 16}">{x:.3g}</text>',
            f'<text x="{_LEFT - 6}" y="{pixel_y + 4}" text-anchor="end">{y:.2g}</text>',
        ]
    pixels = [to_pixels(*point) for point in points]
    line = " ".join(f"{x},{y}" for x, y in pixels)
    shapes.append(f'<polyline points="{line}" fill="none" stroke="#1f66b3" stroke-width="2"/>')
    shapes += [f'<circle cx="{x}" cy="{y}" r="2.5" fill="#1f66b3"/>' for x, y in pixels]
    shapes.append(f'<text x="{(_LEFT + _RIGHT) / 2}" y="{HEIGHT - 8}">{escape(x_label)}</text>')
    shapes.append(f'<text transform="translate(12 {(_TOP + _BOTTOM) / 2}) rotate(-90)">{escape(y_label)}</text>')
    style = 'font-family="sans-serif" font-size="12" text-anchor="middle"'
    size = f'width="{WIDTH}" height="{HEIGHT}"'
    return f'<svg {size} viewBox="0 0 {WIDTH} {HEIGHT}" {style}><rect {size} fill="white"/>{"".join(shapes)}</svg>'


def render_training_chart(losses: Sequence[float], scores: Sequence[float], metric: str) -> str:
    epoch_limit = len(losses) + -len(losses) % _TICK_COUNT
    loss = render_line_chart(list(enumerate(losses, 1)), "epoch", "training loss", (epoch_limit, max(losses) or 1))
    score = render_line_chart(list(enumerate(scores, 1)), "epoch", f"validation {metric}", (epoch_limit, 1))
    size = f'width="{2 * WIDTH}" height="{HEIGHT}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{loss}<g transform="translate({WIDTH})">{score}</g></svg>\n'
