"""Whether a page of HTML is a whole list of packages.

Any text parses as HTML, and a page without links would mean that the package does not exist.
"""

import re

_FILE_LINK = re.compile(
    rb"""href\s*=[^<>]{0,2048}?\.(whl|zip|egg|exe|tgz|tar\.\w+)[#?"'\s>]""", re.I
)
# How indexes, and web servers that list a folder, head a page that has no files.
_EMPTY_LIST = re.compile(
    rb"pypi:repository-version|links for|: links|simple index|index of|directory listing", re.I
)
_FRAME = re.compile(
    rb"</?(!doctype|html|head|body|title|br|hr|ul|pre)\b[^<>]*>|<meta charset[^<>]*>"
)


def is_list_of_packages(page: bytes, may_be_cut: bool) -> bool:
    """With `may_be_cut`, only the page's own closing tags can show that it is whole."""
    page = page.strip().lower()
    if b"</body>" not in page and b"</html>" not in page:
        ends_in_a_tag = page.rfind(b"<") > page.rfind(b">")
        ends_in_a_link = page.rfind(b"<a ") > page.rfind(b"</a>") and not page.endswith(b">")
        is_open = b"<html" in page or b"<body" in page or page.startswith(b"<!doctype")
        has_links = b"</a>" in page
        if (
            not page
            or ends_in_a_tag
            or ends_in_a_link
            or (is_open and (may_be_cut or not has_links))
        ):
            return False
    return bool(_FILE_LINK.search(page) or _EMPTY_LIST.search(page)) or _is_blank(page)


def _is_blank(page: bytes) -> bool:
    return not _FRAME.sub(b"", page).strip()
