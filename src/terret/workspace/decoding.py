"""The text of a small file, however it was saved."""

from terret.workspace.charsets import Encoding, detect


def decode_text(data: bytes) -> str:
    """With no BOM, and with every line ending a plain newline."""
    encoding = detect(data) or Encoding()
    text = data[len(encoding.bom) :].decode(encoding.codec, "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
