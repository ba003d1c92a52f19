"""Reads the paragraphs of a Word document, including those in tables, text boxes and notes."""

from collections.abc import Iterator
from typing import BinaryIO

from kg2019.io.readers.archive import report_corruption

MAX_XML_BYTES = 50_000_000  # the XML tree is held in memory, at about 10 times this size
# Content that Word does not display: deleted or moved text, phonetic guides, and the duplicate of each text box.
_HIDDEN_ELEMENTS = ("{*}del", "{*}moveFrom", "{*}rt", "{*}Fallback")


def read_docx(name: str, stream: BinaryIO) -> Iterator[str]:
    """Yield every paragraph in document order, with tracked changes accepted, then the footnotes and endnotes."""
    import docx
    from docx.oxml import parse_xml
    from docx.oxml.ns import qn

    with report_corruption(name, KeyError, ValueError, SyntaxError, AttributeError):  # lxml raises SyntaxError
        document = docx.Document(stream)
        notes = [x for x in document.part.rels.values() if x.reltype.endswith(("/footnotes", "/endnotes"))]
        roots = [document.element, *(parse_xml(relationship.target_part.blob) for relationship in notes)]
    paragraph_tag = qn("w:p")
    for root in roots:
        for element in list(root.iter(*_HIDDEN_ELEMENTS)):
            element.getparent().remove(element)
        # Paragraph.text would omit the runs inside insertions, smart tags and content controls.
        for paragraph in root.iter(paragraph_tag):
            runs = paragraph.iter(qn("w:r"))
            yield "".join(run.text for run in runs if next(run.iterancestors(paragraph_tag)) is paragraph)
