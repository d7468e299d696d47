"""What the domain raises. Each interface presents these once, in its own way."""

GENERAL_HINT = "GET /api/v1/schema describes every operation."  # what the API sends for an error without a hint


class DomainError(Exception):
    """A refusal. `code` is for programs, `detail` names the cause and `hint` the way forward."""

    status = 400

    def __init__(self, code: str, detail: str, hint: str = "") -> None:
        super().__init__(code, detail, hint)
        self.code, self.detail, self.hint = code, detail, hint

    def __str__(self) -> str:
        return f"{self.detail} {self.hint}".strip()


class Invalid(DomainError):
    status = 400


class Forbidden(DomainError):
    status = 403


class NotFound(DomainError):
    status = 404


class Conflict(DomainError):
    status = 409


class TooLarge(DomainError):
    status = 413


class Unavailable(DomainError):
    status = 503
