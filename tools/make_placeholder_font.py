"""Writes the font that the PDF reader substitutes for unembedded fonts: `python -m tools.make_placeholder_font`.

It maps every character to one box, so that each has an outline. fontTools comes with the `notebooks` extra.
"""

from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from fontTools.ttLib.tables._c_m_a_p import CmapSubtable

from kg2019.io.readers.pdf import PLACEHOLDER_FONT_PATH


def main() -> None:
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for point in (0, 700), (200, 700), (200, 0):  # no wider than the narrowest character
        pen.lineTo(point)
    pen.closePath()
    builder = FontBuilder(unitsPerEm=1000)
    builder.updateHead(created=0, modified=0)
    glyphs = dict.fromkeys([".notdef", "box"], pen.glyph())
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap({})
    table = CmapSubtable.newSubtable(13)  # the format for ranges of characters that share a glyph
    table.platformID, table.platEncID, table.language = 3, 10, 0
    table.cmap = dict.fromkeys(range(0x40000), "box")
    builder.font["cmap"].tables = [table]
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (500, 0)))
    builder.setupHorizontalHeader(ascent=880, descent=-120)
    builder.setupNameTable({"familyName": "Placeholder"}, mac=False)
    builder.save(PLACEHOLDER_FONT_PATH)


if __name__ == "__main__":
    main()
