"""The names of this machine's users."""

import os
import pwd


def user_name(uid: int) -> str | None:
    """Return a user's name as valid text, or None if the machine knows no such user."""
    try:
        return os.fsencode(pwd.getpwuid(uid).pw_name).decode(errors="replace")
    except (KeyError, OverflowError):
        return None


def own_user_name() -> str:
    """Return the name of the user who runs this process, or else their uid."""
    return user_name(os.getuid()) or str(os.getuid())
