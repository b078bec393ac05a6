"""The page at `/`, and the headers that keep it from loading or being loaded by anything else."""

import base64
import hashlib
import pkgutil
import re
from typing import Dict, Tuple


def read_page() -> Tuple[str, Dict[str, str]]:
    page = (pkgutil.get_data(__name__, "page.html") or b"").decode("utf-8").replace("\r\n", "\n")

    def source(tag: str) -> str:
        (inline,) = re.findall(f"<{tag}[^>]*>(.*?)</{tag}>", page, re.DOTALL)
        return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"

    policy = [
        "default-src 'none'",
        f"script-src {source('script')} blob:",  # The microphone's worklet is a blob.
        f"style-src {source('style')}",
        "img-src data:",
        "connect-src 'self'",
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
    ]
    headers = {
        "Content-Type": "text/html; charset=utf-8",
        "Content-Security-Policy": "; ".join(policy),
        "Referrer-Policy": "no-referrer",
    }
    return page, headers
