"""Builders of minimal zip, Excel and PDF files, and the directory of stored samples."""

import io
import zipfile
import zlib
from pathlib import Path
from xml.sax.saxutils import escape

from kg2019.io.sources import read_rows

SAMPLES = Path(__file__).parent / "io/samples"
_SCHEMAS = "http://schemas.openxmlformats.org"


def read_texts(path):
    return [row.text for row in read_rows(path)]


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_sheet(rows, merges=()):
    """Return sheet XML. `rows` is a list of lists of strings, numbers and None."""

    def build_cell(reference, value):
        if isinstance(value, str):
            return f'<c r="{reference}" t="inlineStr"><is><t xml:space="preserve">{escape(value)}</t></is></c>'
        return "" if value is None else f'<c r="{reference}"><v>{value}</v></c>'

    data = "".join(
        f'<row r="{number}">{"".join(build_cell(f"{chr(65 + i)}{number}", x) for i, x in enumerate(row))}</row>'
        for number, row in enumerate(rows, 1)
    )
    ranges = "".join(f'<mergeCell ref="{reference}"/>' for reference in merges)
    return f"<sheetData>{data}</sheetData><mergeCells>{ranges}</mergeCells>"


def build_workbook(sheets, other_members=None):
    """Return an .xlsx file. `sheets` maps each name to its XML."""
    relationships = f"{_SCHEMAS}/officeDocument/2006/relationships"
    entries = "".join(f'<sheet name="{name}" sheetId="{i}" r:id="s{i}"/>' for i, name in enumerate(sheets, 1))

    def build_relationships(kind, targets):
        items = (
            f'<Relationship Id="s{i}" Type="{relationships}/{kind}" Target="{x}"/>' for i, x in enumerate(targets, 1)
        )
        return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{"".join(items)}</Relationships>'

    paths = [f"worksheets/sheet{number}.xml" for number in range(1, len(sheets) + 1)]
    return build_zip(
        {
            "_rels/.rels": build_relationships("officeDocument", ["xl/workbook.xml"]),
            "xl/workbook.xml": f'<workbook xmlns:r="{relationships}"><sheets>{entries}</sheets></workbook>',
            "xl/_rels/workbook.xml.rels": build_relationships("worksheet", paths),
        }
        | {f"xl/{path}": f"<worksheet>{xml}</worksheet>" for path, xml in zip(paths, sheets.values(), strict=True)}
        | (other_members or {})
    )


def build_pdf(pages):
    """Return an A4 PDF. A page is a list of (x, y, font size, text), or the bytes of its content stream."""
    system = "/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 4>>"
    descriptor = "/FontDescriptor<</Type/FontDescriptor/FontName/STSong-Light/Flags 6/Ascent 880/Descent -120>>"
    font = (
        "<</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding/UniGB-UCS2-H/DescendantFonts"
        f"[<</Type/Font/Subtype/CIDFontType0/BaseFont/STSong-Light{system}{descriptor}/W[1 95 500]>>]>>"
    )
    resources = "/Resources<</Font<</F 3 0 R>>>>"
    kids = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>", font]
    for page in pages:
        if not isinstance(page, bytes):
            operators = (
                f"BT/F {size} Tf {x} {y} Td<{text.encode('utf-16-be').hex()}>Tj ET\n" for x, y, size, text in page
            )
            page = "".join(operators).encode()
        content = zlib.compress(page, 1).decode("latin-1")
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]{resources}/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(content)}/Filter/FlateDecode>>stream\n{content}\nendstream",
        ]
    body, offsets = io.StringIO(), []
    body.write("%PDF-1.4\n")
    for number, content in enumerate(objects, 1):
        offsets.append(f"{body.tell():010} 00000 n \n")
        body.write(f"{number} 0 obj\n{content}\nendobj\n")
    body.write(
        f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n{''.join(offsets)}"
        f"trailer<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{body.tell()}\n%%EOF\n"
    )
    return body.getvalue().encode("latin-1")
