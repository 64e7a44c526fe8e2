"""The password of a source that has an account."""

from jobtop.errors import SourceError
from jobtop.net.options import ConnectionOptions

MAX_PASSWORD_CHARS = 4096


def read_password(options: ConnectionOptions) -> str:
    """Return the given password, or else the one in the password file. Spaces count, so only line ends are stripped."""
    password, origin = options.password or "", "the password"
    if not password and options.password_file:
        origin = f"the password file {options.password_file}"
        try:
            with options.password_file.open(encoding="utf-8-sig", errors="surrogateescape") as file:
                password = file.read(2 * MAX_PASSWORD_CHARS).strip("\n")
        except OSError as error:
            raise SourceError(f"cannot read {origin}: {error.strerror}", "forbidden") from None
    has_stray_bytes = any("\ud800" <= character <= "\udfff" for character in password)
    if not 0 < len(password) <= MAX_PASSWORD_CHARS or "\n" in password or has_stray_bytes:
        raise SourceError(f"{origin} must be one line of UTF-8, of 1 to {MAX_PASSWORD_CHARS:,} characters", "forbidden")
    return password
