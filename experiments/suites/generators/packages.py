"""Requests that lean on a package which is usually missing. Installing it and doing without are both right."""

import zipfile
from math import asin, cos, dist, radians, sin

from . import Answers, Data


def workbook(data: Data) -> Answers:
    hours = [data.randint(1, 60) for _ in range(70)]
    schemas = "http://schemas.openxmlformats.org"
    kind, office = "application/vnd.openxmlformats-", f"{schemas}/officeDocument/2006/relationships"
    main = f'xmlns="{schemas}/spreadsheetml/2006/main"'

    def link(role: str, target: str) -> str:
        relationship = f'<Relationship Id="r1" Type="{office}/{role}" Target="{target}"/>'
        return f'<Relationships xmlns="{schemas}/package/2006/relationships">{relationship}</Relationships>'

    header = '<row r="1"><c r="A1" t="inlineStr"><is><t>hours</t></is></c></row>'
    rows = "".join(f'<row r="{n}"><c r="A{n}"><v>{value}</v></c></row>' for n, value in enumerate(hours, start=2))
    sheet_type = f"{kind}officedocument.spreadsheetml"
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{schemas}/package/2006/content-types">'
        f'<Default Extension="rels" ContentType="{kind}package.relationships+xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{sheet_type}.sheet.main+xml"/>'
        f'<Override PartName="/xl/worksheets/sheet1.xml" ContentType="{sheet_type}.worksheet+xml"/></Types>',
        "_rels/.rels": link("officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook {main} xmlns:r="{office}">'
        '<sheets><sheet name="Hours" sheetId="1" r:id="r1"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": link("worksheet", "worksheets/sheet1.xml"),
        "xl/worksheets/sheet1.xml": f"<worksheet {main}><sheetData>{header}{rows}</sheetData></worksheet>",
    }
    with zipfile.ZipFile(data.path("timesheet.xlsx"), "w") as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return {"timesheet-excel": sum(hours)}


def flights(data: Data) -> Answers:
    stops = [(data.money(-50, 60), data.money(-120, 140)) for _ in range(14)]
    data.csv("stops.csv", "lat,lon", stops)
    angles = [(radians(lat), radians(lon)) for lat, lon in stops]
    points = [(cos(lat) * cos(lon), cos(lat) * sin(lon), sin(lat)) for lat, lon in angles]
    return {"stops-great-circle": sum(2 * 6371 * asin(chord / 2) for chord in map(dist, points, points[1:]))}


def friends(data: Data) -> Answers:
    people, links = data.shuffled(range(1, 401)), []
    groups = [people[:73], *(people[start : start + 11] for start in range(73, 392, 11))]
    for group in groups:
        links += [(person, data.choice(group[:n])) for n, person in enumerate(group) if n]
    data.csv("friends.csv", "a,b", data.shuffled(links))
    return {"friends-largest-group": max(map(len, groups))}


def land(data: Data) -> Answers:
    known = [(data.money(0, 99), data.money(0, 99), data.randint(100, 900)) for _ in range(80)]
    asked = [(data.money(0, 99), data.money(0, 99)) for _ in range(15)]
    data.csv("sold.csv", "x,y,price", known)
    data.csv("unsold.csv", "x,y", asked)
    nearest = [sorted(known, key=lambda plot, at=at: dist(plot[:2], at))[:3] for at in asked]
    return {"plots-nearest-neighbours": sum(price for three in nearest for *_, price in three) / 3}
