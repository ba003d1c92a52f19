"""Reads the visible text of a Word document, transitional or strict, with tracked changes accepted."""

import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

from kg2019.io import readers
from kg2019.io.blocks import MAX_MARKUP_LEVEL, Block
from kg2019.io.readers import Element
from kg2019.io.readers.archive import check_size, report_corruption

type _Node = ElementTree.Element

MAX_XML_BYTES = 50_000_000  # the XML tree is held in memory, at about 10 times this size
_PART = re.compile(r"word/(document|footnotes|endnotes|styles)\d*\.xml")
# Deleted or moved text, phonetic guides, the duplicate of each text box, and formatting properties.
_SKIPPED_TAGS = {"del", "moveFrom", "rt", "Fallback", "pPr", "rPr"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_EMBEDDED_FILE_ERROR = "an embedded file, which Word converts when it opens the document. Save it again in Word."


def read_docx(name: str, package: zipfile.ZipFile) -> Iterator[Block]:
    """Yield the blocks of the body in document order, then the footnotes and endnotes."""
    members = {match[1]: member for member in package.infolist() if (match := _PART.fullmatch(member.filename))}
    check_size(name, sum(member.file_size for member in members.values()), MAX_XML_BYTES, "its XML")
    with report_corruption(name, KeyError, ValueError, ElementTree.ParseError):
        roots = {part: _parse_part(package, member) for part, member in members.items()}
        reader = _PartReader({style.get("styleId"): style for style in roots.get("styles", ())})
        for_reading = [roots["document"], *(roots[part] for part in ("footnotes", "endnotes") if part in roots)]
        yield from readers.number_elements(name, (x for root in for_reading for x in reader.read_elements(root)))


def _parse_part(package: zipfile.ZipFile, member: zipfile.ZipInfo) -> _Node:
    """Parse a part and remove its namespaces, which differ between transitional and strict documents."""
    with package.open(member) as stream:
        root = ElementTree.parse(stream).getroot()
    for node in root.iter():
        node.tag = node.tag.rpartition("}")[2]
        if node.keys():
            node.attrib = {key.rpartition("}")[2]: value for key, value in node.items()}
    return root


class _PartReader:
    def __init__(self, styles: dict[str | None, _Node]) -> None:
        self._styles = styles

    def read_elements(self, parent: _Node) -> Iterator[Element]:
        text, row = "", list[str]()
        for node in parent:
            if node.tag == "p":
                text_boxes: list[_Node] = []
                text += self._read_text(node, text_boxes)
                if _get_value(node, "pPr/rPr/del") is None:  # a deleted paragraph mark joins two paragraphs
                    yield self._build_element(node, text.strip())
                    text = ""
                yield from (element for box in text_boxes for element in self.read_elements(box))
            elif node.tag == "tr" and not any(x.tag in ("tbl", "altChunk") for x in node.iter()):  # else page layout
                yield (row := self._read_row(node, row))
            elif node.tag == "altChunk":
                yield _EMBEDDED_FILE_ERROR, "error", 0
            elif node.tag not in _SKIPPED_TAGS:
                yield from self.read_elements(node)
        if text or parent.tag == "tbl":  # an empty paragraph separates adjacent tables
            yield text.strip(), "paragraph", 0

    def _read_text(self, parent: _Node, text_boxes: list[_Node]) -> str:
        parts = []
        for node in parent:
            if node.tag == "txbxContent":
                text_boxes.append(node)
            elif node.tag == "t":
                parts.append(node.text or "")
            elif node.tag in _CHARACTERS and node.get("type") not in ("page", "column"):
                parts.append(_CHARACTERS[node.tag])
            elif node.tag not in _SKIPPED_TAGS:
                parts.append(self._read_text(node, text_boxes))
        if parent.tag != "r" or parent.find("rPr") is None:
            return "".join(parts)
        text = "".join(parts) if self._get_property(parent, "rPr", "vanish") in (None, "0", "false", "off") else ""
        is_superscript = self._get_property(parent, "rPr", "vertAlign") == "superscript"
        return readers.format_superscript(text) if is_superscript else text

    def _build_element(self, paragraph: _Node, text: str) -> Element:
        """The title is level 1, and Word's outline levels 0 to 8 follow it."""
        style = self._styles.get(_get_value(paragraph, "pPr/pStyle") or "")
        style_name = "" if style is None else (_get_value(style, "name") or "").lower()
        if (level := int(self._get_property(paragraph, "pPr", "outlineLvl") or 9)) < 9 or style_name == "title":
            return text, "heading", 1 if style_name == "title" else min(level + 2, MAX_MARKUP_LEVEL)
        return text, "paragraph" if self._get_property(paragraph, "pPr", "numPr/numId") in (None, "0") else "item", 0

    def _read_row(self, row: _Node, row_above: list[str]) -> list[str]:
        cells = [""] * min(int(_get_value(row, "trPr/gridBefore") or 0), readers.MAX_MERGED_COLUMNS)
        for cell in row.iter("tc"):
            text = "\n".join(element[0] for element in self.read_elements(cell) if element[0])
            if not text and _get_value(cell, "tcPr/vMerge") in ("", "continue") and len(cells) < len(row_above):
                text = row_above[len(cells)] if len(row_above[len(cells)]) <= readers.MAX_MERGED_LENGTH else ""
            cells += readers.repeat_cell(text, int(_get_value(cell, "tcPr/gridSpan") or 1))
        return cells

    def _get_property(self, node: _Node, group: str, name: str) -> str | None:
        """Return a paragraph (pPr) or run (rPr) property that `node` sets or inherits from its style, or None."""
        style_id, value = _get_value(node, f"{group}/{group[0]}Style"), _get_value(node, f"{group}/{name}")
        for _ in range(10):  # styles can form a cycle
            if value is not None or not style_id or (style := self._styles.get(style_id)) is None:
                break
            style_id, value = _get_value(style, "basedOn"), _get_value(style, f"{group}/{name}")
        return value


def _get_value(node: _Node, path: str) -> str | None:
    for tag in path.split("/"):  # `find` is implemented in C only for a single tag
        if (child := node.find(tag)) is None:
            return None
        node = child
    return node.get("val", "")
