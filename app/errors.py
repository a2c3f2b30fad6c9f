"""Failures that a user can act on. Each knows its HTTP status and says what to do next."""

from typing import ClassVar


class NextpickError(Exception):
    status: ClassVar[int] = 500
    title: ClassVar[str] = "Internal error"

    def __init__(self, detail: str, *, row: int | None = None, field: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.row = row
        self.field = field


class UnauthorizedError(NextpickError):
    status = 401
    title = "Missing or wrong key"


class ForbiddenError(NextpickError):
    status = 403
    title = "Not allowed with this key"


class NotFoundError(NextpickError):
    status = 404
    title = "Not found"


class ConflictError(NextpickError):
    status = 409
    title = "Conflict"


class TooLargeError(NextpickError):
    status = 413
    title = "Too large"


class InvalidInputError(NextpickError):
    status = 422
    title = "Invalid input"


class OverloadedError(NextpickError):
    status = 429
    title = "Too many requests"


class UnavailableError(NextpickError):
    status = 503
    title = "Temporarily unavailable"


class TrainingError(NextpickError):
    """The data or the parameters cannot give a model."""

    status = 422
    title = "Training failed"


class JobCancelledError(Exception):
    """Unwinds a job that was cancelled, or whose lease has passed to another worker."""
