"""The failure codes of C-STORE, STOW-RS and Storage Commitment, in words."""

_MEANINGS = {
    0x0110: "it failed while processing the object; its own log says why",
    0x0111: "it already has an object with this UID",
    0x0112: "it does not have the object",
    0x0117: "it finds the object's UID invalid",
    0x0119: "it has this UID under another SOP class",
    0x0122: "it does not accept this SOP class",
    0x0124: "it does not allow this node to store",
    0x0131: "it has seen this transaction before",
    0x0210: "it takes the request for a duplicate",
    0x0211: "it does not know this operation",
    0x0212: "it finds the request malformed",
    0x0213: "it is out of resources",
    0xC122: "it does not accept this transfer syntax",
}


def in_words(code: int) -> str:
    """Say what a peer means by a failure status. The code follows, for the peer's vendor."""
    if code in _MEANINGS:
        meaning = _MEANINGS[code]
    elif code >> 8 == 0xA7:
        meaning = "it is out of resources, such as disk space"
    elif code >> 8 == 0xA9:
        meaning = "it finds that the object does not match its SOP class"
    elif code >> 12 == 0xC:
        meaning = "it cannot understand the object; its own log says why"
    else:
        meaning = "it refused the object with a code of its own"
    return f"{meaning} (status 0x{code:04X})"
