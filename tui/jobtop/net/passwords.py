"""The password of a source that has an account."""

from jobtop.errors import SourceError
from jobtop.net.options import ConnectionOptions

MAX_PASSWORD_CHARS = 4096


def read_password(options: ConnectionOptions) -> str:
    """Spaces may be part of a password, so only line ends are taken off a file's."""
    password, origin = options.password or "", "the password"
    if not password and options.password_file:
        origin = f"the password file {options.password_file}"
        try:
            with options.password_file.open(encoding="utf-8-sig", errors="surrogateescape") as file:
                password = file.read(2 * MAX_PASSWORD_CHARS).strip("\n")
        except OSError as error:
            raise SourceError(f"cannot read {origin}: {error.strerror}", "forbidden") from None
    if not 0 < len(password) <= MAX_PASSWORD_CHARS or any(c == "\n" or "\ud800" <= c <= "\udfff" for c in password):
        raise SourceError(f"{origin} must be one line of UTF-8, of 1 to {MAX_PASSWORD_CHARS:,} characters", "forbidden")
    return password
