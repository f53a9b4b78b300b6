"""Reads a form 8-K: what its items mean, what it says, and where its press release is."""

import re

from bs4 import BeautifulSoup

ITEMS = {  # the form's own headings, shortened
    "1.01": "Entry into a material agreement",
    "1.02": "Termination of a material agreement",
    "1.03": "Bankruptcy or receivership",
    "1.04": "Mine safety",
    "1.05": "Material cybersecurity incident",
    "2.01": "Completed acquisition or disposal of assets",
    "2.02": "Results of operations and financial condition",
    "2.03": "Creation of a financial obligation",
    "2.04": "Acceleration or increase of a financial obligation",
    "2.05": "Costs of exit or disposal activities",
    "2.06": "Material impairments",
    "3.01": "Notice of delisting or transfer of listing",
    "3.02": "Unregistered sales of equity",
    "3.03": "Change to the rights of security holders",
    "4.01": "Change of accountant",
    "4.02": "Non-reliance on earlier financial statements",
    "5.01": "Change in control",
    "5.02": "Departure, appointment or pay of directors or officers",
    "5.03": "Change of articles, bylaws or fiscal year",
    "5.04": "Suspension of trading under employee benefit plans",
    "5.05": "Change or waiver of the code of ethics",
    "5.06": "Change in shell company status",
    "5.07": "Vote of security holders",
    "5.08": "Shareholder director nominations",
    "7.01": "Regulation FD disclosure",
    "8.01": "Other events",
    "9.01": "Financial statements and exhibits",
}
_BLOCKS = ("p", "div", "br", "tr", "li", "h1", "h2", "h3", "h4")


def text_of(document: bytes) -> str:
    """One line a paragraph. Filers split words between inline tags, so only a block or a cell parts them."""
    page = BeautifulSoup(document, "html.parser")
    for hidden in page.find_all(["head", "ix:header"]):
        hidden.extract()
    for tag in page.find_all([*_BLOCKS, "td", "th"]):
        mark = "\0" if tag.name in _BLOCKS else " "
        tag.insert(0, mark)
        tag.append(mark)
    lines = (" ".join(line.split()) for line in page.get_text().split("\0"))
    return "\n".join(filter(None, lines))


def body_of(document: bytes) -> str:
    """From the first item to the signature. The cover page is the same in every filing."""
    text = text_of(document)
    first = re.search(r"(?im)^item\s+\d\.\d\d", text)
    return re.split(r"(?im)^signatures?$", text[first.start() if first else 0 :])[0].strip()


def press_release_in(document: bytes) -> str | None:
    """The file name of the first exhibit 99. A link to anywhere but the filing's own folder is not taken."""
    for link in BeautifulSoup(document, "html.parser").find_all("a", href=re.compile(r"^\w[\w.-]*\.html?$")):
        if re.match(r"(?i)(exhibit\s*)?99\b", (link.find_parent("tr") or link).get_text(" ").strip()):
            return str(link["href"])
    return None
